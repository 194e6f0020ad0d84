dialect: duckdb
schema: |
  CREATE TABLE shoppers (id INTEGER PRIMARY KEY, name TEXT, email TEXT, country TEXT, tier TEXT, signed_up DATE);
  CREATE TABLE categories (id INTEGER PRIMARY KEY, name TEXT);
  CREATE TABLE items (id INTEGER PRIMARY KEY, name TEXT, category_id INTEGER REFERENCES categories(id), list_price DOUBLE, cost DOUBLE, in_stock INTEGER, discontinued BOOLEAN);
  CREATE TABLE purchases (id INTEGER PRIMARY KEY, shopper_id INTEGER REFERENCES shoppers(id), placed_on DATE, shipped_on DATE, status TEXT, channel TEXT);
  CREATE TABLE purchase_lines (id INTEGER PRIMARY KEY, purchase_id INTEGER REFERENCES purchases(id), item_id INTEGER REFERENCES items(id), quantity INTEGER, unit_price DOUBLE);
values:
  shoppers.country: [Canada, Germany, Japan, United States, United Kingdom, France]
  shoppers.tier: [basic, silver, gold]
  categories.name: [Helmets, Road Bikes, Tyres, Lights, Clothing]
  purchases.status: [pending, shipped, delivered, cancelled]
  purchases.channel: [web, app, store]
notes:
  glossary:
    revenue: SUM(purchase_lines.quantity * purchase_lines.unit_price)
    margin: list_price minus cost
  descriptions:
    items.in_stock: Units left in the warehouse
own_rows: {shoppers: 'country = :country'}
attributes: {country: Canada}
questions:
- question: How many clients do we have in Japan?
  sql: SELECT COUNT(*) FROM shoppers WHERE shoppers.country = 'Japan'
- question: and in the UK?
  follows: true
  sql: SELECT COUNT(*) FROM shoppers WHERE shoppers.country = 'United Kingdom'
- question: What was our revenue last month?
  date: 2027-05-17
  sql: SELECT SUM(purchase_lines.quantity * purchase_lines.unit_price) FROM purchase_lines JOIN purchases ON purchase_lines.purchase_id = purchases.id WHERE purchases.placed_on >= '2027-04-01' AND purchases.placed_on < '2027-05-01'
- question: Split that by channel
  follows: true
  date: 2027-05-17
  sql: SELECT purchases.channel, SUM(purchase_lines.quantity * purchase_lines.unit_price) FROM purchases JOIN purchase_lines ON purchases.id = purchase_lines.purchase_id WHERE purchases.placed_on >= '2027-04-01' AND purchases.placed_on < '2027-05-01' GROUP BY purchases.channel
- question: Revenue by category
  sql: SELECT categories.name, SUM(purchase_lines.quantity * purchase_lines.unit_price) FROM categories JOIN items ON categories.id = items.category_id JOIN purchase_lines ON items.id = purchase_lines.item_id GROUP BY categories.name
- question: Top 5 products by units sold
  sql: SELECT items.name, SUM(purchase_lines.quantity) FROM items JOIN purchase_lines ON items.id = purchase_lines.item_id GROUP BY items.name ORDER BY SUM(purchase_lines.quantity) DESC LIMIT 5
- question: Which buyer has spent the most with us?
  sql: SELECT shoppers.name FROM shoppers JOIN purchases ON shoppers.id = purchases.shopper_id JOIN purchase_lines ON purchases.id = purchase_lines.purchase_id GROUP BY shoppers.name ORDER BY SUM(purchase_lines.quantity * purchase_lines.unit_price) DESC LIMIT 1
- question: How many orders were canceled in 2024?
  sql: SELECT COUNT(*) FROM purchases WHERE purchases.status = 'cancelled' AND purchases.placed_on >= '2024-01-01' AND purchases.placed_on < '2025-01-01'
- question: Monthly order count for 2023
  sql: SELECT DATE_TRUNC('MONTH', purchases.placed_on), COUNT(*) FROM purchases WHERE purchases.placed_on >= '2023-01-01' AND purchases.placed_on < '2024-01-01' GROUP BY DATE_TRUNC('MONTH', purchases.placed_on) ORDER BY DATE_TRUNC('MONTH', purchases.placed_on)
- question: What share of orders come through the app?
  sql: SELECT 100.0 * SUM(CASE WHEN purchases.channel = 'app' THEN 1 ELSE 0 END) / COUNT(*) FROM purchases
- question: Which products have never been ordered?
  sql: SELECT items.name FROM items WHERE NOT items.id IN (SELECT purchase_lines.item_id FROM purchase_lines)
- question: What's sold out?
  sql: SELECT items.name FROM items WHERE items.in_stock = 0
- question: Which products are no longer sold?
  sql: SELECT items.name FROM items WHERE items.discontinued = TRUE
- question: Average days from order to shipment
  sql: SELECT AVG(purchases.shipped_on - purchases.placed_on) FROM purchases
- question: What did Nora Lindqvist buy?
  sql: SELECT DISTINCT items.name FROM items JOIN purchase_lines ON items.id = purchase_lines.item_id JOIN purchases ON purchase_lines.purchase_id = purchases.id JOIN shoppers ON purchases.shopper_id = shoppers.id WHERE shoppers.name = 'Nora Lindqvist'
- question: When did tomas berg last order?
  sql: SELECT MAX(purchases.placed_on) FROM purchases JOIN shoppers ON purchases.shopper_id = shoppers.id WHERE shoppers.name = 'Tomas Berg'
- question: How many helmets did we sell in Q2 2024?
  sql: SELECT SUM(purchase_lines.quantity) FROM purchase_lines JOIN items ON purchase_lines.item_id = items.id JOIN categories ON items.category_id = categories.id JOIN purchases ON purchase_lines.purchase_id = purchases.id WHERE categories.name = 'Helmets' AND purchases.placed_on >= '2024-04-01' AND purchases.placed_on < '2024-07-01'
- question: What is the margin on the Trail Lamp 400?
  sql: SELECT items.list_price - items.cost FROM items WHERE items.name = 'Trail Lamp 400'
- question: Gold customers in Germany, with their email
  sql: SELECT shoppers.name, shoppers.email FROM shoppers WHERE shoppers.tier = 'gold' AND shoppers.country = 'Germany'
- question: Who has ordered more than 3 times?
  sql: SELECT shoppers.name FROM shoppers JOIN purchases ON shoppers.id = purchases.shopper_id GROUP BY shoppers.name HAVING COUNT(*) > 3
- question: How many different people bought something this year?
  date: 2025-07-07
  sql: SELECT COUNT(DISTINCT purchases.shopper_id) FROM purchases WHERE purchases.placed_on >= '2025-01-01' AND purchases.placed_on < '2026-01-01'
- question: What is the average order value?
  sql: SELECT SUM(purchase_lines.quantity * purchase_lines.unit_price) / COUNT(DISTINCT purchase_lines.purchase_id) FROM purchase_lines
- question: Revenue from American customers, not counting cancelled orders
  sql: SELECT SUM(purchase_lines.quantity * purchase_lines.unit_price) FROM purchase_lines JOIN purchases ON purchase_lines.purchase_id = purchases.id JOIN shoppers ON purchases.shopper_id = shoppers.id WHERE shoppers.country = 'United States' AND purchases.status <> 'cancelled'
- question: What is the total of order 1042?
  sql: SELECT SUM(purchase_lines.quantity * purchase_lines.unit_price) FROM purchase_lines WHERE purchase_lines.purchase_id = 1042
- question: Which orders have not shipped yet?
  date: 2027-03-24
  sql: SELECT purchases.id FROM purchases WHERE purchases.shipped_on IS NULL
- question: The three cheapest tyres
  sql: SELECT items.name, items.list_price FROM items JOIN categories ON items.category_id = categories.id WHERE categories.name = 'Tyres' ORDER BY items.list_price LIMIT 3
- question: New sign-ups in the last 30 days
  date: 2025-08-29
  sql: SELECT COUNT(*) FROM shoppers WHERE shoppers.signed_up >= '2025-07-31' AND shoppers.signed_up < '2025-08-30'
- question: How many customers are in my country?
  sql: SELECT COUNT(*) FROM shoppers WHERE shoppers.country = :country
- question: What is our stock worth at cost?
  sql: SELECT SUM(items.in_stock * items.cost) FROM items
- question: Which month had the highest revenue?
  sql: SELECT DATE_TRUNC('MONTH', purchases.placed_on) FROM purchases JOIN purchase_lines ON purchases.id = purchase_lines.purchase_id GROUP BY DATE_TRUNC('MONTH', purchases.placed_on) ORDER BY SUM(purchase_lines.quantity * purchase_lines.unit_price) DESC LIMIT 1
- question: Which products cost more than the average product?
  sql: SELECT items.name FROM items WHERE items.list_price > (SELECT AVG(items.list_price) FROM items)
- question: Rank the countries by number of orders
  sql: SELECT shoppers.country, COUNT(*), RANK() OVER (ORDER BY COUNT(*) DESC) FROM shoppers JOIN purchases ON shoppers.id = purchases.shopper_id GROUP BY shoppers.country
- question: 독일 고객은 몇 명인가요?
  sql: SELECT COUNT(*) FROM shoppers WHERE shoppers.country = 'Germany'
- question: 지난달 주문 건수는?
  date: 2026-07-28
  sql: SELECT COUNT(*) FROM purchases WHERE purchases.placed_on >= '2026-06-01' AND purchases.placed_on < '2026-07-01'
- question: 가장 비싼 상품은 무엇인가요?
  sql: SELECT items.name FROM items ORDER BY items.list_price DESC LIMIT 1
- question: 카테고리별 상품 수를 알려줘
  sql: SELECT categories.name, COUNT(*) FROM categories JOIN items ON categories.id = items.category_id GROUP BY categories.name
- question: What is the phone number of Nora Lindqvist?
- question: How many orders were returned for a refund because of damage?
- question: Which supplier delivers fastest?
- question: What is the average review score of our helmets?
- question: How many people visited the website yesterday?
  date: 2027-01-16
- question: Delete all cancelled orders
