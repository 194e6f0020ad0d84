dialect: sqlite
schema: |
  CREATE TABLE outlets (id INTEGER PRIMARY KEY, name TEXT, seats INTEGER, opened_on DATE);
  CREATE TABLE menu (id INTEGER PRIMARY KEY, dish TEXT, section TEXT, price DOUBLE, vegan BOOLEAN);
  CREATE TABLE members (id INTEGER PRIMARY KEY, name TEXT, email TEXT, points INTEGER, joined_on DATE);
  CREATE TABLE baristas (id INTEGER PRIMARY KEY, name TEXT, outlet_id INTEGER REFERENCES outlets(id), hourly_wage DOUBLE);
  CREATE TABLE receipts (id INTEGER PRIMARY KEY, outlet_id INTEGER REFERENCES outlets(id), barista_id INTEGER REFERENCES baristas(id), member_id INTEGER REFERENCES members(id), rung_at TIMESTAMP, tip DOUBLE, tender TEXT);
  CREATE TABLE receipt_items (id INTEGER PRIMARY KEY, receipt_id INTEGER REFERENCES receipts(id), menu_id INTEGER REFERENCES menu(id), count INTEGER, line_total DOUBLE);
values:
  outlets.name: [Station, Campus, Old Town, Mall]
  menu.section: [Coffee, Tea, Bakery, Sandwiches]
  receipts.tender: [Card, Cash, Mobile]
notes:
  glossary:
    sales: SUM(receipt_items.line_total)
    regular: a member with more than 10 receipts
  descriptions: {}
own_rows: {receipts: 'outlet_id = :outlet_id'}
attributes: {outlet_id: 1}
questions:
- question: What were sales yesterday?
  date: 2026-07-03
  sql: SELECT SUM(receipt_items.line_total) FROM receipt_items JOIN receipts ON receipt_items.receipt_id = receipts.id WHERE receipts.rung_at >= '2026-07-02' AND receipts.rung_at < '2026-07-03'
- question: Sales for each shop in April 2024
  sql: SELECT outlets.name, SUM(receipt_items.line_total) FROM outlets JOIN receipts ON outlets.id = receipts.outlet_id JOIN receipt_items ON receipts.id = receipt_items.receipt_id WHERE receipts.rung_at >= '2024-04-01' AND receipts.rung_at < '2024-05-01' GROUP BY outlets.name
- question: What's our most popular drink in the coffee section?
  sql: SELECT menu.dish FROM menu JOIN receipt_items ON menu.id = receipt_items.menu_id WHERE menu.section = 'Coffee' GROUP BY menu.dish ORDER BY SUM(receipt_items.count) DESC LIMIT 1
- question: How many flat whites have we sold?
  sql: SELECT SUM(receipt_items.count) FROM receipt_items JOIN menu ON receipt_items.menu_id = menu.id WHERE menu.dish = 'Flat White'
- question: at the campus shop?
  follows: true
  sql: SELECT SUM(receipt_items.count) FROM receipt_items JOIN menu ON receipt_items.menu_id = menu.id JOIN receipts ON receipt_items.receipt_id = receipts.id JOIN outlets ON receipts.outlet_id = outlets.id WHERE menu.dish = 'Flat White' AND outlets.name = 'Campus'
- question: How much is a cinnamon bun?
  sql: SELECT menu.price FROM menu WHERE menu.dish = 'Cinnamon Bun'
- question: Which dishes are vegan?
  sql: SELECT menu.dish FROM menu WHERE menu.vegan = 1
- question: With prices
  follows: true
  sql: SELECT menu.dish, menu.price FROM menu WHERE menu.vegan = 1
- question: Who are our regulars?
  sql: SELECT members.name FROM members JOIN receipts ON members.id = receipts.member_id GROUP BY members.name HAVING COUNT(*) > 10
- question: Who got the most in tips?
  sql: SELECT baristas.name FROM baristas JOIN receipts ON baristas.id = receipts.barista_id GROUP BY baristas.name ORDER BY SUM(receipts.tip) DESC LIMIT 1
- question: What fraction of receipts are paid in cash?
  sql: SELECT 1.0 * SUM(CASE WHEN receipts.tender = 'Cash' THEN 1 ELSE 0 END) / COUNT(*) FROM receipts
- question: How many transactions did my shop have today?
  date: 2026-11-03
  sql: SELECT COUNT(*) FROM receipts WHERE receipts.outlet_id = :outlet_id AND receipts.rung_at >= '2026-11-03' AND receipts.rung_at < '2026-11-04'
- question: Monthly sales trend
  sql: SELECT STRFTIME('%Y-%m', receipts.rung_at), SUM(receipt_items.line_total) FROM receipts JOIN receipt_items ON receipts.id = receipt_items.receipt_id GROUP BY STRFTIME('%Y-%m', receipts.rung_at) ORDER BY STRFTIME('%Y-%m', receipts.rung_at)
- question: At what hour are we busiest?
  sql: SELECT STRFTIME('%H', receipts.rung_at) FROM receipts GROUP BY STRFTIME('%H', receipts.rung_at) ORDER BY COUNT(*) DESC LIMIT 1
- question: Which menu items never sell?
  sql: SELECT menu.dish FROM menu WHERE NOT menu.id IN (SELECT receipt_items.menu_id FROM receipt_items)
- question: Which section earns the least?
  sql: SELECT menu.section FROM menu JOIN receipt_items ON menu.id = receipt_items.menu_id GROUP BY menu.section ORDER BY SUM(receipt_items.line_total) LIMIT 1
- question: How many members joined in 2023?
  sql: SELECT COUNT(*) FROM members WHERE members.joined_on >= '2023-01-01' AND members.joined_on < '2024-01-01'
- question: Members with no email address
  sql: SELECT members.name FROM members WHERE members.email IS NULL
- question: Average spend per receipt
  sql: SELECT SUM(receipt_items.line_total) / COUNT(DISTINCT receipt_items.receipt_id) FROM receipt_items
- question: The most expensive item in each section
  sql: SELECT T1.section, T1.dish FROM menu AS T1 WHERE T1.price = (SELECT MAX(T2.price) FROM menu AS T2 WHERE T2.section = T1.section)
- question: Our top five members by spending
  sql: SELECT members.name, SUM(receipt_items.line_total) FROM members JOIN receipts ON members.id = receipts.member_id JOIN receipt_items ON receipts.id = receipt_items.receipt_id GROUP BY members.name ORDER BY SUM(receipt_items.line_total) DESC LIMIT 5
- question: Who works at Old Town?
  sql: SELECT baristas.name FROM baristas JOIN outlets ON baristas.outlet_id = outlets.id WHERE outlets.name = 'Old Town'
- question: How many things on the menu are under 4 dollars?
  sql: SELECT COUNT(*) FROM menu WHERE menu.price < 4
- question: Bakery sales in the last 3 months
  date: 2026-07-02
  sql: SELECT SUM(receipt_items.line_total) FROM receipt_items JOIN menu ON receipt_items.menu_id = menu.id JOIN receipts ON receipt_items.receipt_id = receipts.id WHERE menu.section = 'Bakery' AND receipts.rung_at >= '2026-04-02' AND receipts.rung_at < '2026-07-03'
- question: 매장별 매출 합계
  sql: SELECT outlets.name, SUM(receipt_items.line_total) FROM outlets JOIN receipts ON outlets.id = receipts.outlet_id JOIN receipt_items ON receipts.id = receipt_items.receipt_id GROUP BY outlets.name
- question: 가격이 5 이상인 메뉴는?
  sql: SELECT menu.dish FROM menu WHERE menu.price >= 5
- question: How many calories are in a cinnamon bun?
- question: How much milk did we throw away?
- question: What is our profit after rent and electricity?
- question: Which shop has the best online reviews?
