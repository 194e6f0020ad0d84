dialect: sqlite
schema: |
  CREATE TABLE offices (office_id INTEGER PRIMARY KEY, city TEXT, opened DATE);
  CREATE TABLE teams (team_id INTEGER PRIMARY KEY, team_name TEXT, office_id INTEGER REFERENCES offices(office_id), budget DOUBLE);
  CREATE TABLE people (person_id INTEGER PRIMARY KEY, first_name TEXT, last_name TEXT, work_email TEXT, job_title TEXT, team_id INTEGER REFERENCES teams(team_id), boss_id INTEGER REFERENCES people(person_id), hire_date DATE, left_date DATE, annual_pay DOUBLE, gender TEXT);
  CREATE TABLE absences (absence_id INTEGER PRIMARY KEY, person_id INTEGER REFERENCES people(person_id), kind TEXT, start_date DATE, days INTEGER, approved BOOLEAN);
  CREATE TABLE appraisals (appraisal_id INTEGER PRIMARY KEY, person_id INTEGER REFERENCES people(person_id), year INTEGER, score INTEGER);
values:
  offices.city: [Lisbon, Toronto, Singapore, Nairobi, Busan]
  teams.team_name: [Engineering, Marketing, Human Resources, Finance, Customer Care]
  people.job_title: [Analyst, Engineer, Senior Engineer, Team Lead, Recruiter, Accountant]
  people.gender: [F, M]
  absences.kind: [vacation, sick, parental, unpaid]
notes:
  glossary:
    headcount: the number of people whose left_date is null
    payroll: the sum of annual_pay
  descriptions:
    people.left_date: The last working day of someone who quit or was let go
own_rows: {people: 'person_id = :person_id'}
attributes: {person_id: 1}
questions:
- question: What's the headcount of each team?
  sql: SELECT teams.team_name, COUNT(*) FROM teams JOIN people ON teams.team_id = people.team_id WHERE people.left_date IS NULL GROUP BY teams.team_name
- question: Who works in marketing?
  sql: SELECT people.first_name, people.last_name FROM people JOIN teams ON people.team_id = teams.team_id WHERE teams.team_name = 'Marketing'
- question: Only the analysts
  follows: true
  sql: SELECT people.first_name, people.last_name FROM people JOIN teams ON people.team_id = teams.team_id WHERE teams.team_name = 'Marketing' AND people.job_title = 'Analyst'
- question: How many is that?
  follows: true
  sql: SELECT COUNT(*) FROM people JOIN teams ON people.team_id = teams.team_id WHERE teams.team_name = 'Marketing' AND people.job_title = 'Analyst'
- question: How much does Priya Raman earn?
  sql: SELECT people.annual_pay FROM people WHERE people.first_name = 'Priya' AND people.last_name = 'Raman'
- question: Who is the best paid employee?
  sql: SELECT people.first_name, people.last_name FROM people ORDER BY people.annual_pay DESC LIMIT 1
- question: Average salary by job title
  sql: SELECT people.job_title, AVG(people.annual_pay) FROM people GROUP BY people.job_title
- question: How many people did we hire last year?
  date: 2026-10-06
  sql: SELECT COUNT(*) FROM people WHERE people.hire_date >= '2025-01-01' AND people.hire_date < '2026-01-01'
- question: Hires per year
  sql: SELECT STRFTIME('%Y', people.hire_date), COUNT(*) FROM people GROUP BY STRFTIME('%Y', people.hire_date) ORDER BY STRFTIME('%Y', people.hire_date)
- question: Who has been with us the longest?
  sql: SELECT people.first_name, people.last_name FROM people ORDER BY people.hire_date LIMIT 1
- question: Who is Priya Raman's manager?
  sql: SELECT T2.first_name, T2.last_name FROM people AS T1 JOIN people AS T2 ON T1.boss_id = T2.person_id WHERE T1.first_name = 'Priya' AND T1.last_name = 'Raman'
- question: Who reports to Owen Achebe?
  sql: SELECT T1.first_name, T1.last_name FROM people AS T1 JOIN people AS T2 ON T1.boss_id = T2.person_id WHERE T2.first_name = 'Owen' AND T2.last_name = 'Achebe'
- question: Who has no manager?
  sql: SELECT people.first_name, people.last_name FROM people WHERE people.boss_id IS NULL
- question: How many staff are based in Lisbon?
  sql: SELECT COUNT(*) FROM people JOIN teams ON people.team_id = teams.team_id JOIN offices ON teams.office_id = offices.office_id WHERE offices.city = 'Lisbon'
- question: What is the payroll of HR?
  sql: SELECT SUM(people.annual_pay) FROM people JOIN teams ON people.team_id = teams.team_id WHERE teams.team_name = 'Human Resources'
- question: What percentage of our staff are women?
  sql: SELECT 100.0 * SUM(CASE WHEN people.gender = 'F' THEN 1 ELSE 0 END) / COUNT(*) FROM people
- question: Sick days taken in January 2025
  sql: SELECT SUM(absences.days) FROM absences WHERE absences.kind = 'sick' AND absences.start_date >= '2025-01-01' AND absences.start_date < '2025-02-01'
- question: Which team takes the most holiday?
  sql: SELECT teams.team_name FROM teams JOIN people ON teams.team_id = people.team_id JOIN absences ON people.person_id = absences.person_id WHERE absences.kind = 'vacation' GROUP BY teams.team_name ORDER BY SUM(absences.days) DESC LIMIT 1
- question: How many leave requests are waiting for approval?
  sql: SELECT COUNT(*) FROM absences WHERE absences.approved = 0
- question: How many vacation days have I taken this year?
  date: 2025-12-04
  sql: SELECT SUM(absences.days) FROM absences WHERE absences.person_id = :person_id AND absences.kind = 'vacation' AND absences.start_date >= '2025-01-01' AND absences.start_date < '2026-01-01'
- question: What is my salary?
  sql: SELECT people.annual_pay FROM people WHERE people.person_id = :person_id
- question: Who quit in the past six months?
  date: 2025-10-06
  sql: SELECT people.first_name, people.last_name FROM people WHERE people.left_date >= '2025-04-06' AND people.left_date < '2025-10-07'
- question: List the recruiters
  sql: SELECT people.first_name, people.last_name FROM people WHERE people.job_title = 'Recruiter'
- question: Which teams have fewer than 5 people?
  sql: SELECT teams.team_name FROM teams JOIN people ON teams.team_id = people.team_id GROUP BY teams.team_name HAVING COUNT(*) < 5
- question: Who earns more than the company average?
  sql: SELECT people.first_name, people.last_name FROM people WHERE people.annual_pay > (SELECT AVG(people.annual_pay) FROM people)
- question: Average review score per team in 2023
  sql: SELECT teams.team_name, AVG(appraisals.score) FROM teams JOIN people ON teams.team_id = people.team_id JOIN appraisals ON people.person_id = appraisals.person_id WHERE appraisals.year = 2023 GROUP BY teams.team_name
- question: Which team is Owen Achebe in, and where is it?
  sql: SELECT teams.team_name, offices.city FROM teams JOIN offices ON teams.office_id = offices.office_id JOIN people ON teams.team_id = people.team_id WHERE people.first_name = 'Owen' AND people.last_name = 'Achebe'
- question: What is the gap between the highest and lowest pay?
  sql: SELECT MAX(people.annual_pay) - MIN(people.annual_pay) FROM people
- question: Who joined before 2020?
  sql: SELECT people.first_name, people.last_name FROM people WHERE people.hire_date < '2020-01-01'
- question: Who has never been off sick?
  sql: SELECT people.first_name, people.last_name FROM people WHERE NOT people.person_id IN (SELECT absences.person_id FROM absences WHERE absences.kind = 'sick')
- question: The top earner of each team
  sql: SELECT teams.team_name, T1.first_name, T1.last_name FROM people AS T1 JOIN teams ON T1.team_id = teams.team_id WHERE T1.annual_pay = (SELECT MAX(T2.annual_pay) FROM people AS T2 WHERE T2.team_id = T1.team_id)
- question: 부서별 평균 연봉은?
  sql: SELECT teams.team_name, AVG(people.annual_pay) FROM teams JOIN people ON teams.team_id = people.team_id GROUP BY teams.team_name
- question: 직원은 모두 몇 명인가요?
  sql: SELECT COUNT(*) FROM people
- question: 마케팅팀 직원 이름을 보여줘
  sql: SELECT people.first_name, people.last_name FROM people JOIN teams ON people.team_id = teams.team_id WHERE teams.team_name = 'Marketing'
- question: 부산에서 일하는 직원 수는?
  sql: SELECT COUNT(*) FROM people JOIN teams ON people.team_id = teams.team_id JOIN offices ON teams.office_id = offices.office_id WHERE offices.city = 'Busan'
- question: When is Priya Raman's birthday?
- question: How many hours of overtime were worked last month?
  date: 2025-06-22
- question: Which university did our engineers go to?
- question: How many job applications did we get?
- question: What bonus did the team leads get?
- question: 직원들의 혈액형을 알려줘
