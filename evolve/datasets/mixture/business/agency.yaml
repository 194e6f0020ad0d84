dialect: duckdb
schema: |
  CREATE TABLE departments (id INTEGER PRIMARY KEY, name TEXT, location TEXT);
  CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, sector TEXT, country TEXT);
  CREATE TABLE consultants (id INTEGER PRIMARY KEY, name TEXT, email TEXT, grade TEXT, department_id INTEGER REFERENCES departments(id), manager_id INTEGER REFERENCES consultants(id), started_on DATE, salary DOUBLE, is_active BOOLEAN);
  CREATE TABLE projects (id INTEGER PRIMARY KEY, name TEXT, customer_id INTEGER REFERENCES customers(id), lead_id INTEGER REFERENCES consultants(id), status TEXT, budget DOUBLE, deadline DATE);
  CREATE TABLE timesheets (id INTEGER PRIMARY KEY, consultant_id INTEGER REFERENCES consultants(id), project_id INTEGER REFERENCES projects(id), work_date DATE, hours DOUBLE, billable BOOLEAN);
  CREATE TABLE expenses (id INTEGER PRIMARY KEY, project_id INTEGER REFERENCES projects(id), category TEXT, amount DOUBLE, spent_on DATE);
values:
  departments.name: [Design, Development, Strategy, Operations]
  departments.location: [Berlin, Madrid, Seoul, Austin]
  consultants.grade: [Junior, Senior, Principal, Partner]
  customers.sector: [Energy, Media, Public, Banking]
  customers.country: [Spain, Germany, Korea, USA]
  projects.status: [planned, in_progress, done, paused]
  expenses.category: [Travel, Meals, Software, Hardware]
notes:
  glossary:
    utilisation: billable hours as a percentage of all hours
  descriptions: {}
own_rows: {timesheets: 'consultant_id = :consultant_id'}
attributes: {consultant_id: 1}
questions:
- question: Which projects are under way?
  sql: SELECT projects.name FROM projects WHERE projects.status = 'in_progress'
- question: Who are they for?
  follows: true
  sql: SELECT projects.name, customers.name FROM projects JOIN customers ON projects.customer_id = customers.id WHERE projects.status = 'in_progress'
- question: How many hours were logged last week?
  date: 2025-05-30
  sql: SELECT SUM(timesheets.hours) FROM timesheets WHERE timesheets.work_date >= '2025-05-19' AND timesheets.work_date < '2025-05-26'
- question: How many hours did I log this month?
  date: 2027-02-22
  sql: SELECT SUM(timesheets.hours) FROM timesheets WHERE timesheets.consultant_id = :consultant_id AND timesheets.work_date >= '2027-02-01' AND timesheets.work_date < '2027-03-01'
- question: Hours per project
  sql: SELECT projects.name, SUM(timesheets.hours) FROM projects JOIN timesheets ON projects.id = timesheets.project_id GROUP BY projects.name
- question: What is our utilisation?
  sql: SELECT 100.0 * SUM(CASE WHEN timesheets.billable = TRUE THEN timesheets.hours ELSE 0 END) / SUM(timesheets.hours) FROM timesheets
- question: Who worked the most hours in 2024?
  sql: SELECT consultants.name FROM consultants JOIN timesheets ON consultants.id = timesheets.consultant_id WHERE timesheets.work_date >= '2024-01-01' AND timesheets.work_date < '2025-01-01' GROUP BY consultants.name ORDER BY SUM(timesheets.hours) DESC LIMIT 1
- question: Who leads Project Atlas?
  sql: SELECT consultants.name FROM consultants JOIN projects ON consultants.id = projects.lead_id WHERE projects.name = 'Atlas'
- question: Which projects are past their deadline and not finished?
  date: 2025-12-13
  sql: SELECT projects.name FROM projects WHERE projects.deadline < '2025-12-13' AND projects.status <> 'done'
- question: How much went on travel in Q1 2025?
  sql: SELECT SUM(expenses.amount) FROM expenses WHERE expenses.category = 'Travel' AND expenses.spent_on >= '2025-01-01' AND expenses.spent_on < '2025-04-01'
- question: Spending by category, largest first
  sql: SELECT expenses.category, SUM(expenses.amount) FROM expenses GROUP BY expenses.category ORDER BY SUM(expenses.amount) DESC
- question: Which projects are over budget?
  sql: SELECT projects.name FROM projects JOIN expenses ON projects.id = expenses.project_id GROUP BY projects.name HAVING SUM(expenses.amount) > MAX(projects.budget)
- question: Who are the partners?
  sql: SELECT consultants.name FROM consultants WHERE consultants.grade = 'Partner'
- question: How many people are in each department?
  sql: SELECT departments.name, COUNT(*) FROM departments JOIN consultants ON departments.id = consultants.department_id GROUP BY departments.name
- question: Only those who still work here
  follows: true
  date: 2025-09-27
  sql: SELECT departments.name, COUNT(*) FROM departments JOIN consultants ON departments.id = consultants.department_id WHERE consultants.is_active = TRUE GROUP BY departments.name
- question: Which department has the highest average salary?
  sql: SELECT departments.name FROM departments JOIN consultants ON departments.id = consultants.department_id GROUP BY departments.name ORDER BY AVG(consultants.salary) DESC LIMIT 1
- question: What is Lena Vogt's email?
  sql: SELECT consultants.email FROM consultants WHERE consultants.name = 'Lena Vogt'
- question: Which department does Lena Vogt work in?
  sql: SELECT departments.name FROM departments JOIN consultants ON departments.id = consultants.department_id WHERE consultants.name = 'Lena Vogt'
- question: Who does Lena Vogt report to?
  sql: SELECT T2.name FROM consultants AS T1 JOIN consultants AS T2 ON T1.manager_id = T2.id WHERE T1.name = 'Lena Vogt'
- question: How many direct reports does each manager have?
  sql: SELECT T2.name, COUNT(*) FROM consultants AS T1 JOIN consultants AS T2 ON T1.manager_id = T2.id GROUP BY T2.name
- question: Our five most recent hires
  date: 2026-09-03
  sql: SELECT consultants.name FROM consultants ORDER BY consultants.started_on DESC LIMIT 5
- question: Who started after June 2023?
  sql: SELECT consultants.name FROM consultants WHERE consultants.started_on >= '2023-07-01'
- question: Total budget of projects for Spanish clients
  sql: SELECT SUM(projects.budget) FROM projects JOIN customers ON projects.customer_id = customers.id WHERE customers.country = 'Spain'
- question: Which clients have no project?
  sql: SELECT customers.name FROM customers WHERE NOT customers.id IN (SELECT projects.customer_id FROM projects)
- question: What does the design department cost in salaries?
  sql: SELECT SUM(consultants.salary) FROM consultants JOIN departments ON consultants.department_id = departments.id WHERE departments.name = 'Design'
- question: Who works in Madrid or Berlin?
  sql: SELECT consultants.name FROM consultants JOIN departments ON consultants.department_id = departments.id WHERE departments.location IN ('Madrid', 'Berlin')
- question: Rank consultants by salary within their grade
  sql: SELECT consultants.name, consultants.grade, RANK() OVER (PARTITION BY consultants.grade ORDER BY consultants.salary DESC) FROM consultants
- question: Number of projects for every customer, including those with none
  sql: SELECT customers.name, COUNT(projects.id) FROM customers LEFT JOIN projects ON customers.id = projects.customer_id GROUP BY customers.name
- question: How many countries are our customers in?
  sql: SELECT COUNT(DISTINCT customers.country) FROM customers
- question: 연봉이 가장 높은 사람은 누구인가요?
  sql: SELECT consultants.name FROM consultants ORDER BY consultants.salary DESC LIMIT 1
- question: 작년에 입사한 직원은 누구야?
  date: 2025-04-13
  sql: SELECT consultants.name FROM consultants WHERE consultants.started_on >= '2024-01-01' AND consultants.started_on < '2025-01-01'
- question: 국가별 고객 수를 보여주세요
  sql: SELECT customers.country, COUNT(*) FROM customers GROUP BY customers.country
- question: 개발 부서에는 몇 명이 있나요?
  sql: SELECT COUNT(*) FROM consultants JOIN departments ON consultants.department_id = departments.id WHERE departments.name = 'Development'
- question: 미국 고객 목록
  sql: SELECT customers.name FROM customers WHERE customers.country = 'USA'
- question: Which languages does Lena Vogt speak?
- question: How satisfied are our customers?
- question: How many sick days were taken last year?
  date: 2025-05-17
- question: What is each consultant's home address?
- question: Give everyone a 5% raise
- question: 경쟁사의 매출은 얼마인가요?
