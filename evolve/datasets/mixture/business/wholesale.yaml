dialect: duckdb
schema: |
  CREATE TABLE vendors (id INTEGER PRIMARY KEY, name TEXT, country TEXT, rating INTEGER);
  CREATE TABLE depots (id INTEGER PRIMARY KEY, name TEXT, city TEXT);
  CREATE TABLE reps (id INTEGER PRIMARY KEY, name TEXT, quota DOUBLE);
  CREATE TABLE goods (id INTEGER PRIMARY KEY, sku TEXT, title TEXT, family TEXT, vendor_id INTEGER REFERENCES vendors(id), price DOUBLE, weight_kg DOUBLE);
  CREATE TABLE clients (id INTEGER PRIMARY KEY, name TEXT, segment TEXT, city TEXT, credit_limit DOUBLE, rep_id INTEGER REFERENCES reps(id));
  CREATE TABLE stock (id INTEGER PRIMARY KEY, good_id INTEGER REFERENCES goods(id), depot_id INTEGER REFERENCES depots(id), on_hand INTEGER, reorder_level INTEGER);
  CREATE TABLE sales (id INTEGER PRIMARY KEY, client_id INTEGER REFERENCES clients(id), good_id INTEGER REFERENCES goods(id), sold_at TIMESTAMP, qty INTEGER, discount DOUBLE, total DOUBLE);
values:
  vendors.country: [China, Vietnam, Italy, Mexico, South Korea]
  goods.family: [Kitchen, Garden, Office, Toys]
  depots.name: [North Hub, South Hub, Harbour, Airport]
  depots.city: [Leeds, Bristol, Glasgow, Cardiff]
  clients.segment: [SMB, Mid-market, Enterprise]
notes:
  glossary:
    low on stock: stock.on_hand < stock.reorder_level
    key account: a client whose credit_limit is at least 50000
  descriptions:
    sales.total: What the client paid after the discount, our turnover
own_rows: {clients: 'rep_id = :rep_id'}
attributes: {rep_id: 1}
questions:
- question: What were total sales in 2024?
  sql: SELECT SUM(sales.total) FROM sales WHERE sales.sold_at >= '2024-01-01' AND sales.sold_at < '2025-01-01'
- question: And the year before?
  follows: true
  sql: SELECT SUM(sales.total) FROM sales WHERE sales.sold_at >= '2023-01-01' AND sales.sold_at < '2024-01-01'
- question: Turnover this month
  date: 2026-09-20
  sql: SELECT SUM(sales.total) FROM sales WHERE sales.sold_at >= '2026-09-01' AND sales.sold_at < '2026-10-01'
- question: Sales by rep, highest first
  sql: SELECT reps.name, SUM(sales.total) FROM reps JOIN clients ON reps.id = clients.rep_id JOIN sales ON clients.id = sales.client_id GROUP BY reps.name ORDER BY SUM(sales.total) DESC
- question: just the top three
  follows: true
  sql: SELECT reps.name, SUM(sales.total) FROM reps JOIN clients ON reps.id = clients.rep_id JOIN sales ON clients.id = sales.client_id GROUP BY reps.name ORDER BY SUM(sales.total) DESC LIMIT 3
- question: Which items are low on stock?
  sql: SELECT DISTINCT goods.title FROM goods JOIN stock ON goods.id = stock.good_id WHERE stock.on_hand < stock.reorder_level
- question: How many Copper Kettles do we have left?
  sql: SELECT SUM(stock.on_hand) FROM stock JOIN goods ON stock.good_id = goods.id WHERE goods.title = 'Copper Kettle'
- question: Units held at each warehouse
  sql: SELECT depots.name, SUM(stock.on_hand) FROM depots JOIN stock ON depots.id = stock.depot_id GROUP BY depots.name
- question: Who supplies the copper kettle?
  sql: SELECT vendors.name FROM vendors JOIN goods ON vendors.id = goods.vendor_id WHERE goods.title = 'Copper Kettle'
- question: Which suppliers are Korean?
  sql: SELECT vendors.name FROM vendors WHERE vendors.country = 'South Korea'
- question: How many products does each supplier provide?
  sql: SELECT vendors.name, COUNT(*) FROM vendors JOIN goods ON vendors.id = goods.vendor_id GROUP BY vendors.name
- question: What is our best seller?
  sql: SELECT goods.title FROM goods JOIN sales ON goods.id = sales.good_id GROUP BY goods.title ORDER BY SUM(sales.qty) DESC LIMIT 1
- question: Which product family brought in the most money last quarter?
  date: 2026-01-07
  sql: SELECT goods.family FROM goods JOIN sales ON goods.id = sales.good_id WHERE sales.sold_at >= '2025-10-01' AND sales.sold_at < '2026-01-01' GROUP BY goods.family ORDER BY SUM(sales.total) DESC LIMIT 1
- question: List our key accounts
  sql: SELECT clients.name FROM clients WHERE clients.credit_limit >= 50000
- question: Which clients have not bought anything in the last 90 days?
  date: 2026-08-18
  sql: SELECT clients.name FROM clients WHERE NOT clients.id IN (SELECT sales.client_id FROM sales WHERE sales.sold_at >= '2026-05-21' AND sales.sold_at < '2026-08-19')
- question: How much have my clients bought?
  sql: SELECT SUM(sales.total) FROM sales JOIN clients ON sales.client_id = clients.id WHERE clients.rep_id = :rep_id
- question: Who are my customers?
  sql: SELECT clients.name FROM clients WHERE clients.rep_id = :rep_id
- question: Give me the price of SKU GD-2210
  sql: SELECT goods.price FROM goods WHERE goods.sku = 'GD-2210'
- question: How much did we sell of goods from Italian suppliers?
  sql: SELECT SUM(sales.total) FROM sales JOIN goods ON sales.good_id = goods.id JOIN vendors ON goods.vendor_id = vendors.id WHERE vendors.country = 'Italy'
- question: What percent of sales value comes from enterprise clients?
  sql: SELECT 100.0 * SUM(CASE WHEN clients.segment = 'Enterprise' THEN sales.total ELSE 0 END) / SUM(sales.total) FROM clients JOIN sales ON clients.id = sales.client_id
- question: Quarterly sales in 2023
  sql: SELECT DATE_TRUNC('QUARTER', sales.sold_at), SUM(sales.total) FROM sales WHERE sales.sold_at >= '2023-01-01' AND sales.sold_at < '2024-01-01' GROUP BY DATE_TRUNC('QUARTER', sales.sold_at) ORDER BY DATE_TRUNC('QUARTER', sales.sold_at)
- question: Monthly sales, with the change from the month before
  sql: SELECT DATE_TRUNC('MONTH', sales.sold_at), SUM(sales.total), SUM(sales.total) - LAG(SUM(sales.total)) OVER (ORDER BY DATE_TRUNC('MONTH', sales.sold_at)) FROM sales GROUP BY DATE_TRUNC('MONTH', sales.sold_at)
- question: What was the largest single sale?
  sql: SELECT MAX(sales.total) FROM sales
- question: How many sales had a discount?
  sql: SELECT COUNT(*) FROM sales WHERE sales.discount > 0
- question: Which reps beat their quota?
  sql: SELECT reps.name FROM reps JOIN clients ON reps.id = clients.rep_id JOIN sales ON clients.id = sales.client_id GROUP BY reps.name HAVING SUM(sales.total) > MAX(reps.quota)
- question: Toys priced between 10 and 25
  sql: SELECT goods.title FROM goods WHERE goods.family = 'Toys' AND goods.price BETWEEN 10 AND 25
- question: What is stored in Leeds?
  sql: SELECT goods.title FROM goods JOIN stock ON goods.id = stock.good_id JOIN depots ON stock.depot_id = depots.id WHERE depots.city = 'Leeds'
- question: How much did Fenwick Stores spend in May 2024?
  sql: SELECT SUM(sales.total) FROM sales JOIN clients ON sales.client_id = clients.id WHERE clients.name = 'Fenwick Stores' AND sales.sold_at >= '2024-05-01' AND sales.sold_at < '2024-06-01'
- question: The five latest sales
  sql: SELECT sales.id, sales.sold_at, sales.total FROM sales ORDER BY sales.sold_at DESC LIMIT 5
- question: Average sale per segment
  sql: SELECT clients.segment, AVG(sales.total) FROM clients JOIN sales ON clients.id = sales.client_id GROUP BY clients.segment
- question: Value of the inventory at each depot
  sql: SELECT depots.name, SUM(stock.on_hand * goods.price) FROM depots JOIN stock ON depots.id = stock.depot_id JOIN goods ON stock.good_id = goods.id GROUP BY depots.name
- question: Which product families do we carry?
  sql: SELECT DISTINCT goods.family FROM goods
- question: 올해 매출은 얼마인가요?
  date: 2025-07-29
  sql: SELECT SUM(sales.total) FROM sales WHERE sales.sold_at >= '2025-01-01' AND sales.sold_at < '2026-01-01'
- question: 가장 많이 팔린 상품 3개
  sql: SELECT goods.title FROM goods JOIN sales ON goods.id = sales.good_id GROUP BY goods.title ORDER BY SUM(sales.qty) DESC LIMIT 3
- question: Wie viele Lieferanten haben wir in China?
  sql: SELECT COUNT(*) FROM vendors WHERE vendors.country = 'China'
- question: What colour is the Copper Kettle?
- question: How do our prices compare with our competitors'?
- question: Which delivery driver made the most trips?
- question: What is the rent of each depot?
- question: What's the weather in Glasgow?
