dialect: duckdb
schema: |
  CREATE TABLE branches (branch_id INTEGER PRIMARY KEY, branch_name TEXT, state TEXT);
  CREATE TABLE borrowers (borrower_id INTEGER PRIMARY KEY, legal_name TEXT, birth_date DATE, income DOUBLE, credit_score INTEGER, branch_id INTEGER REFERENCES branches(branch_id));
  CREATE TABLE loans (loan_id INTEGER PRIMARY KEY, borrower_id INTEGER REFERENCES borrowers(borrower_id), product TEXT, principal DOUBLE, apr DOUBLE, opened_date DATE, loan_status TEXT);
  CREATE TABLE complaints (complaint_id INTEGER PRIMARY KEY, borrower_id INTEGER REFERENCES borrowers(borrower_id), topic TEXT, filed_date DATE, resolved_date DATE);
  CREATE TABLE repayments (repayment_id INTEGER PRIMARY KEY, loan_id INTEGER REFERENCES loans(loan_id), received_date DATE, amt DOUBLE, late_fee DOUBLE);
values:
  branches.branch_name: [Riverside, Market Street, Hilltop, Dockside]
  branches.state: [TX, CA, NY, WA]
  loans.product: [mortgage, auto, personal, student]
  loans.loan_status: [current, delinquent, paid_off, written_off]
  complaints.topic: [Fees, Service, Fraud, App]
notes:
  glossary:
    prime: credit_score of 720 or more
    bad loan: loan_status is 'delinquent' or 'written_off'
  descriptions:
    loans.apr: Yearly interest rate, in percent
own_rows: {borrowers: 'branch_id = :branch_id'}
attributes: {branch_id: 1}
questions:
- question: How much did we lend last year?
  date: 2026-10-10
  sql: SELECT SUM(loans.principal) FROM loans WHERE loans.opened_date >= '2025-01-01' AND loans.opened_date < '2026-01-01'
- question: by product
  follows: true
  date: 2026-10-10
  sql: SELECT loans.product, SUM(loans.principal) FROM loans WHERE loans.opened_date >= '2025-01-01' AND loans.opened_date < '2026-01-01' GROUP BY loans.product
- question: What is the average interest rate on car loans?
  sql: SELECT AVG(loans.apr) FROM loans WHERE loans.product = 'auto'
- question: How many loans have been paid off?
  sql: SELECT COUNT(*) FROM loans WHERE loans.loan_status = 'paid_off'
- question: How many prime borrowers are there?
  sql: SELECT COUNT(*) FROM borrowers WHERE borrowers.credit_score >= 720
- question: Which branch has the most bad loans?
  sql: SELECT branches.branch_name FROM branches JOIN borrowers ON branches.branch_id = borrowers.branch_id JOIN loans ON borrowers.borrower_id = loans.borrower_id WHERE loans.loan_status IN ('delinquent', 'written_off') GROUP BY branches.branch_name ORDER BY COUNT(*) DESC LIMIT 1
- question: Who are our customers in Texas?
  sql: SELECT borrowers.legal_name FROM borrowers JOIN branches ON borrowers.branch_id = branches.branch_id WHERE branches.state = 'TX'
- question: Sort them by income, richest first
  follows: true
  sql: SELECT borrowers.legal_name FROM borrowers JOIN branches ON borrowers.branch_id = branches.branch_id WHERE branches.state = 'TX' ORDER BY borrowers.income DESC
- question: Who is the youngest borrower?
  sql: SELECT borrowers.legal_name FROM borrowers ORDER BY borrowers.birth_date DESC LIMIT 1
- question: How much has Dana Whitlock repaid?
  sql: SELECT SUM(repayments.amt) FROM repayments JOIN loans ON repayments.loan_id = loans.loan_id JOIN borrowers ON loans.borrower_id = borrowers.borrower_id WHERE borrowers.legal_name = 'Dana Whitlock'
- question: Late fees collected year to date
  date: 2027-01-23
  sql: SELECT SUM(repayments.late_fee) FROM repayments WHERE repayments.received_date >= '2027-01-01' AND repayments.received_date < '2027-01-24'
- question: How many complaints are unresolved?
  sql: SELECT COUNT(*) FROM complaints WHERE complaints.resolved_date IS NULL
- question: What do people complain about most?
  sql: SELECT complaints.topic FROM complaints GROUP BY complaints.topic ORDER BY COUNT(*) DESC LIMIT 1
- question: Average time to resolve a complaint, by topic
  sql: SELECT complaints.topic, AVG(complaints.resolved_date - complaints.filed_date) FROM complaints GROUP BY complaints.topic
- question: Who has both a mortgage and a student loan?
  sql: SELECT borrowers.legal_name FROM borrowers JOIN loans ON borrowers.borrower_id = loans.borrower_id WHERE loans.product = 'mortgage' INTERSECT SELECT borrowers.legal_name FROM borrowers JOIN loans ON borrowers.borrower_id = loans.borrower_id WHERE loans.product = 'student'
- question: What proportion of loans are delinquent, per product?
  sql: SELECT loans.product, 100.0 * SUM(CASE WHEN loans.loan_status = 'delinquent' THEN 1 ELSE 0 END) / COUNT(*) FROM loans GROUP BY loans.product
- question: How many loans does my branch have?
  sql: SELECT COUNT(*) FROM loans JOIN borrowers ON loans.borrower_id = borrowers.borrower_id WHERE borrowers.branch_id = :branch_id
- question: The biggest loan, and who took it
  sql: SELECT loans.principal, borrowers.legal_name FROM loans JOIN borrowers ON loans.borrower_id = borrowers.borrower_id ORDER BY loans.principal DESC LIMIT 1
- question: Repayments received each month over the last 12 months
  date: 2025-05-11
  sql: SELECT DATE_TRUNC('MONTH', repayments.received_date), SUM(repayments.amt) FROM repayments WHERE repayments.received_date >= '2024-05-11' AND repayments.received_date < '2025-05-12' GROUP BY DATE_TRUNC('MONTH', repayments.received_date) ORDER BY DATE_TRUNC('MONTH', repayments.received_date)
- question: Which year did we open the most loans?
  sql: SELECT EXTRACT(YEAR FROM loans.opened_date) FROM loans GROUP BY EXTRACT(YEAR FROM loans.opened_date) ORDER BY COUNT(*) DESC LIMIT 1
- question: How many borrowers have no loan?
  sql: SELECT COUNT(*) FROM borrowers WHERE NOT borrowers.borrower_id IN (SELECT loans.borrower_id FROM loans)
- question: When was the first mortgage issued?
  sql: SELECT MIN(loans.opened_date) FROM loans WHERE loans.product = 'mortgage'
- question: Lowest, average and highest credit score at Hilltop
  sql: SELECT MIN(borrowers.credit_score), AVG(borrowers.credit_score), MAX(borrowers.credit_score) FROM borrowers JOIN branches ON borrowers.branch_id = branches.branch_id WHERE branches.branch_name = 'Hilltop'
- question: How many loans were opened between January 2024 and March 2024?
  sql: SELECT COUNT(*) FROM loans WHERE loans.opened_date >= '2024-01-01' AND loans.opened_date < '2024-04-01'
- question: Compare lending in 2023 and 2024
  sql: SELECT EXTRACT(YEAR FROM loans.opened_date), SUM(loans.principal) FROM loans WHERE loans.opened_date >= '2023-01-01' AND loans.opened_date < '2025-01-01' GROUP BY EXTRACT(YEAR FROM loans.opened_date)
- question: The second largest loan
  sql: SELECT loans.loan_id, loans.principal FROM loans ORDER BY loans.principal DESC LIMIT 1 OFFSET 1
- question: 지점별 고객 수
  sql: SELECT branches.branch_name, COUNT(*) FROM branches JOIN borrowers ON branches.branch_id = borrowers.branch_id GROUP BY branches.branch_name
- question: 2024년 3월에 접수된 민원은 몇 건?
  sql: SELECT COUNT(*) FROM complaints WHERE complaints.filed_date >= '2024-03-01' AND complaints.filed_date < '2024-04-01'
- question: What is the balance of Dana Whitlock's savings account?
- question: How many cash machines does each branch have?
- question: Which borrowers are married?
- question: Why did complaints go up?
- question: What is today's exchange rate for the euro?
  date: 2025-10-26
