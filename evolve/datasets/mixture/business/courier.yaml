dialect: duckdb
schema: |
  CREATE TABLE hubs (hub_id INTEGER PRIMARY KEY, hub_name TEXT, region TEXT);
  CREATE TABLE senders (sender_id INTEGER PRIMARY KEY, business_name TEXT, town TEXT);
  CREATE TABLE drivers (driver_id INTEGER PRIMARY KEY, driver_name TEXT, hub_id INTEGER REFERENCES hubs(hub_id), licensed_since DATE);
  CREATE TABLE vehicles (vehicle_id INTEGER PRIMARY KEY, plate TEXT, make TEXT, fuel TEXT, mileage_km INTEGER, hub_id INTEGER REFERENCES hubs(hub_id));
  CREATE TABLE parcels (parcel_id INTEGER PRIMARY KEY, sender_id INTEGER REFERENCES senders(sender_id), driver_id INTEGER REFERENCES drivers(driver_id), service TEXT, kg DOUBLE, fee DOUBLE, picked_up DATE, promised_by DATE, delivered_on DATE, outcome TEXT);
values:
  hubs.hub_name: [Central, East, West, Port]
  hubs.region: [North, South]
  vehicles.make: [Ford, Renault, Iveco]
  vehicles.fuel: [diesel, electric, petrol]
  parcels.service: [Standard, Express, Same Day]
  parcels.outcome: [DELIVERED, RETURNED, LOST, IN_TRANSIT]
notes:
  glossary:
    late: delivered_on is after promised_by
    heavy: over 20 kg
  descriptions:
    parcels.fee: What the sender is charged, our income
own_rows: {drivers: 'hub_id = :hub_id'}
attributes: {hub_id: 1}
questions:
- question: How many parcels did we deliver today?
  date: 2025-12-02
  sql: SELECT COUNT(*) FROM parcels WHERE parcels.delivered_on >= '2025-12-02' AND parcels.delivered_on < '2025-12-03'
- question: How many deliveries were late last month?
  date: 2027-05-21
  sql: SELECT COUNT(*) FROM parcels WHERE parcels.delivered_on > parcels.promised_by AND parcels.delivered_on >= '2027-04-01' AND parcels.delivered_on < '2027-05-01'
- question: Which driver is late most often?
  sql: SELECT drivers.driver_name FROM drivers JOIN parcels ON drivers.driver_id = parcels.driver_id WHERE parcels.delivered_on > parcels.promised_by GROUP BY drivers.driver_name ORDER BY COUNT(*) DESC LIMIT 1
- question: How many packages got lost?
  sql: SELECT COUNT(*) FROM parcels WHERE parcels.outcome = 'LOST'
- question: Who sent them?
  follows: true
  sql: SELECT DISTINCT senders.business_name FROM senders JOIN parcels ON senders.sender_id = parcels.sender_id WHERE parcels.outcome = 'LOST'
- question: Income per service level
  sql: SELECT parcels.service, SUM(parcels.fee) FROM parcels GROUP BY parcels.service
- question: Only for 2024
  follows: true
  sql: SELECT parcels.service, SUM(parcels.fee) FROM parcels WHERE parcels.picked_up >= '2024-01-01' AND parcels.picked_up < '2025-01-01' GROUP BY parcels.service
- question: What percentage of shipments are returned?
  sql: SELECT 100.0 * SUM(CASE WHEN parcels.outcome = 'RETURNED' THEN 1 ELSE 0 END) / COUNT(*) FROM parcels
- question: How many heavy parcels went express?
  sql: SELECT COUNT(*) FROM parcels WHERE parcels.kg > 20 AND parcels.service = 'Express'
- question: How long does delivery take on average for each service?
  sql: SELECT parcels.service, AVG(parcels.delivered_on - parcels.picked_up) FROM parcels GROUP BY parcels.service
- question: Top 3 senders by number of parcels
  sql: SELECT senders.business_name, COUNT(*) FROM senders JOIN parcels ON senders.sender_id = parcels.sender_id GROUP BY senders.business_name ORDER BY COUNT(*) DESC LIMIT 3
- question: Which van has done the most kilometres?
  sql: SELECT vehicles.plate FROM vehicles ORDER BY vehicles.mileage_km DESC LIMIT 1
- question: How many electric vehicles does each hub have?
  sql: SELECT hubs.hub_name, COUNT(*) FROM hubs JOIN vehicles ON hubs.hub_id = vehicles.hub_id WHERE vehicles.fuel = 'electric' GROUP BY hubs.hub_name
- question: Who drives for my hub?
  sql: SELECT drivers.driver_name FROM drivers WHERE drivers.hub_id = :hub_id
- question: Where is parcel 88213 at?
  sql: SELECT parcels.outcome FROM parcels WHERE parcels.parcel_id = 88213
- question: Fees earned by the northern region
  sql: SELECT SUM(parcels.fee) FROM parcels JOIN drivers ON parcels.driver_id = drivers.driver_id JOIN hubs ON drivers.hub_id = hubs.hub_id WHERE hubs.region = 'North'
- question: Parcels picked up per day in the last 7 days
  date: 2026-05-03
  sql: SELECT parcels.picked_up, COUNT(*) FROM parcels WHERE parcels.picked_up >= '2026-04-27' AND parcels.picked_up < '2026-05-04' GROUP BY parcels.picked_up ORDER BY parcels.picked_up
- question: Which parcels took more than 5 days?
  date: 2027-05-07
  sql: SELECT parcels.parcel_id FROM parcels WHERE parcels.delivered_on - parcels.picked_up > 5
- question: How many businesses used same-day delivery?
  sql: SELECT COUNT(DISTINCT parcels.sender_id) FROM parcels WHERE parcels.service = 'Same Day'
- question: What did Maple Books pay us this year?
  date: 2027-01-27
  sql: SELECT SUM(parcels.fee) FROM parcels JOIN senders ON parcels.sender_id = senders.sender_id WHERE senders.business_name = 'Maple Books' AND parcels.picked_up >= '2027-01-01' AND parcels.picked_up < '2028-01-01'
- question: Which was our busiest day?
  sql: SELECT parcels.picked_up FROM parcels GROUP BY parcels.picked_up ORDER BY COUNT(*) DESC LIMIT 1
- question: Senders whose name starts with B
  sql: SELECT senders.business_name FROM senders WHERE senders.business_name LIKE 'B%'
- question: Which hub handled the fewest parcels?
  sql: SELECT hubs.hub_name FROM hubs JOIN drivers ON hubs.hub_id = drivers.hub_id JOIN parcels ON drivers.driver_id = parcels.driver_id GROUP BY hubs.hub_name ORDER BY COUNT(*) LIMIT 1
- question: Is anything still in transit?
  date: 2025-10-14
  sql: SELECT parcels.parcel_id FROM parcels WHERE parcels.outcome = 'IN_TRANSIT'
- question: 월별 배송 건수
  sql: SELECT DATE_TRUNC('MONTH', parcels.delivered_on), COUNT(*) FROM parcels GROUP BY DATE_TRUNC('MONTH', parcels.delivered_on) ORDER BY DATE_TRUNC('MONTH', parcels.delivered_on)
- question: 평균 요금은 얼마야?
  sql: SELECT AVG(parcels.fee) FROM parcels
- question: How much did we spend on repairs?
- question: How many accidents has each driver had?
- question: What was inside parcel 88213?
- question: What are our carbon emissions?
