dialect: duckdb
schema: |
  CREATE TABLE plants (plant_id INTEGER PRIMARY KEY, plant_name TEXT);
  CREATE TABLE parts (part_id INTEGER PRIMARY KEY, part_name TEXT, material TEXT, unit_cost DOUBLE);
  CREATE TABLE machines (machine_id INTEGER PRIMARY KEY, plant_id INTEGER REFERENCES plants(plant_id), model TEXT, installed DATE, condition TEXT);
  CREATE TABLE batches (batch_id INTEGER PRIMARY KEY, machine_id INTEGER REFERENCES machines(machine_id), part_id INTEGER REFERENCES parts(part_id), run_date DATE, shift TEXT, produced INTEGER, scrapped INTEGER);
  CREATE TABLE stoppages (stoppage_id INTEGER PRIMARY KEY, machine_id INTEGER REFERENCES machines(machine_id), began_at TIMESTAMP, mins INTEGER, cause TEXT);
values:
  plants.plant_name: [Gdansk, Pune, Monterrey, Ulsan]
  machines.condition: [running, idle, under repair]
  parts.material: [Steel, Aluminium, Plastic]
  batches.shift: [day, night]
  stoppages.cause: [Jam, Power cut, Maintenance, No material]
notes:
  glossary:
    scrap rate: 100.0 * SUM(batches.scrapped) / SUM(batches.produced)
  descriptions:
    stoppages.mins: Length of the downtime in minutes
own_rows: {machines: 'plant_id = :plant_id'}
attributes: {plant_id: 1}
questions:
- question: How many units did we make last month?
  date: 2027-01-21
  sql: SELECT SUM(batches.produced) FROM batches WHERE batches.run_date >= '2026-12-01' AND batches.run_date < '2027-01-01'
- question: per factory
  follows: true
  date: 2027-01-21
  sql: SELECT plants.plant_name, SUM(batches.produced) FROM plants JOIN machines ON plants.plant_id = machines.plant_id JOIN batches ON machines.machine_id = batches.machine_id WHERE batches.run_date >= '2026-12-01' AND batches.run_date < '2027-01-01' GROUP BY plants.plant_name
- question: What is the scrap rate of each shift?
  sql: SELECT batches.shift, 100.0 * SUM(batches.scrapped) / SUM(batches.produced) FROM batches GROUP BY batches.shift
- question: Which part has the worst scrap rate?
  sql: SELECT parts.part_name FROM parts JOIN batches ON parts.part_id = batches.part_id GROUP BY parts.part_name ORDER BY 100.0 * SUM(batches.scrapped) / SUM(batches.produced) DESC LIMIT 1
- question: Total downtime this week
  date: 2025-09-06
  sql: SELECT SUM(stoppages.mins) FROM stoppages WHERE stoppages.began_at >= '2025-09-01' AND stoppages.began_at < '2025-09-08'
- question: What causes the most downtime?
  sql: SELECT stoppages.cause FROM stoppages GROUP BY stoppages.cause ORDER BY SUM(stoppages.mins) DESC LIMIT 1
- question: Which machines are being repaired?
  sql: SELECT machines.machine_id, machines.model FROM machines WHERE machines.condition = 'under repair'
- question: How many machines are idle at my plant?
  sql: SELECT COUNT(*) FROM machines WHERE machines.condition = 'idle' AND machines.plant_id = :plant_id
- question: What did scrap cost us in 2024?
  sql: SELECT SUM(batches.scrapped * parts.unit_cost) FROM batches JOIN parts ON batches.part_id = parts.part_id WHERE batches.run_date >= '2024-01-01' AND batches.run_date < '2025-01-01'
- question: Which aluminum parts do we make?
  sql: SELECT parts.part_name FROM parts WHERE parts.material = 'Aluminium'
- question: How many hinge brackets were made in Pune?
  sql: SELECT SUM(batches.produced) FROM batches JOIN parts ON batches.part_id = parts.part_id JOIN machines ON batches.machine_id = machines.machine_id JOIN plants ON machines.plant_id = plants.plant_id WHERE parts.part_name = 'Hinge Bracket' AND plants.plant_name = 'Pune'
- question: Output by month and plant
  sql: SELECT DATE_TRUNC('MONTH', batches.run_date), plants.plant_name, SUM(batches.produced) FROM batches JOIN machines ON batches.machine_id = machines.machine_id JOIN plants ON machines.plant_id = plants.plant_id GROUP BY DATE_TRUNC('MONTH', batches.run_date), plants.plant_name
- question: Machines installed before 2018
  sql: SELECT machines.machine_id, machines.model FROM machines WHERE machines.installed < '2018-01-01'
- question: How many stoppages lasted over an hour?
  sql: SELECT COUNT(*) FROM stoppages WHERE stoppages.mins > 60
- question: Which machines have never broken down?
  sql: SELECT machines.machine_id, machines.model FROM machines WHERE NOT machines.machine_id IN (SELECT stoppages.machine_id FROM stoppages)
- question: Each plant's percentage of total output
  sql: SELECT plants.plant_name, 100.0 * SUM(batches.produced) / SUM(SUM(batches.produced)) OVER () FROM plants JOIN machines ON plants.plant_id = machines.plant_id JOIN batches ON machines.machine_id = batches.machine_id GROUP BY plants.plant_name
- question: How many power cuts did Gdansk have in December 2023?
  sql: SELECT COUNT(*) FROM stoppages JOIN machines ON stoppages.machine_id = machines.machine_id JOIN plants ON machines.plant_id = plants.plant_id WHERE stoppages.cause = 'Power cut' AND plants.plant_name = 'Gdansk' AND stoppages.began_at >= '2023-12-01' AND stoppages.began_at < '2024-01-01'
- question: 울산 공장의 총 생산량은?
  sql: SELECT SUM(batches.produced) FROM batches JOIN machines ON batches.machine_id = machines.machine_id JOIN plants ON machines.plant_id = plants.plant_id WHERE plants.plant_name = 'Ulsan'
- question: Who operated the night shift?
- question: How much electricity does each plant use?
- question: Which customers ordered steel parts?
