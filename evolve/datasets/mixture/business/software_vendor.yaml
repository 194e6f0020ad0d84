dialect: duckdb
schema: |
  CREATE TABLE plan (plan_id INTEGER PRIMARY KEY, plan_name TEXT, monthly_price DOUBLE);
  CREATE TABLE agent (agent_id INTEGER PRIMARY KEY, full_name TEXT, team TEXT);
  CREATE TABLE account (account_id INTEGER PRIMARY KEY, company_name TEXT, industry TEXT, region TEXT, owner_id INTEGER REFERENCES agent(agent_id), created_at TIMESTAMP);
  CREATE TABLE subscription (subscription_id INTEGER PRIMARY KEY, account_id INTEGER REFERENCES account(account_id), plan_id INTEGER REFERENCES plan(plan_id), seats INTEGER, started_on DATE, cancelled_on DATE);
  CREATE TABLE invoice (invoice_id INTEGER PRIMARY KEY, account_id INTEGER REFERENCES account(account_id), issued_on DATE, due_on DATE, paid_on DATE, amount DOUBLE);
  CREATE TABLE ticket (ticket_id INTEGER PRIMARY KEY, account_id INTEGER REFERENCES account(account_id), assignee_id INTEGER REFERENCES agent(agent_id), subject TEXT, priority TEXT, state TEXT, opened_at TIMESTAMP, satisfaction INTEGER);
values:
  account.industry: [Retail, Healthcare, Finance, Education, Logistics]
  account.region: [EMEA, APAC, NA, LATAM]
  plan.plan_name: [Free, Starter, Team, Enterprise]
  agent.team: [Sales, Support, Success]
  ticket.priority: [low, normal, high, urgent]
  ticket.state: [open, on_hold, closed]
notes:
  glossary:
    MRR: SUM(subscription.seats * plan.monthly_price) where cancelled_on is null
    churned: a subscription whose cancelled_on is set
  descriptions:
    ticket.satisfaction: The customer's rating of our help, from 1 to 5
own_rows: {account: 'region = :region'}
attributes: {region: EMEA}
questions:
- question: What's our MRR?
  sql: SELECT SUM(subscription.seats * plan.monthly_price) FROM subscription JOIN plan ON subscription.plan_id = plan.plan_id WHERE subscription.cancelled_on IS NULL
- question: per plan please
  follows: true
  sql: SELECT plan.plan_name, SUM(subscription.seats * plan.monthly_price) FROM plan JOIN subscription ON plan.plan_id = subscription.plan_id WHERE subscription.cancelled_on IS NULL GROUP BY plan.plan_name
- question: How many subscriptions churned last quarter?
  date: 2026-08-02
  sql: SELECT COUNT(*) FROM subscription WHERE subscription.cancelled_on >= '2026-04-01' AND subscription.cancelled_on < '2026-07-01'
- question: How many urgent tickets are still open?
  date: 2026-06-28
  sql: SELECT COUNT(*) FROM ticket WHERE ticket.priority = 'urgent' AND ticket.state = 'open'
- question: What are they about?
  follows: true
  date: 2026-06-28
  sql: SELECT ticket.subject FROM ticket WHERE ticket.priority = 'urgent' AND ticket.state = 'open'
- question: Which invoices are overdue?
  date: 2026-09-16
  sql: SELECT invoice.invoice_id FROM invoice WHERE invoice.paid_on IS NULL AND invoice.due_on < '2026-09-16'
- question: How much does Halden Freight owe us?
  sql: SELECT SUM(invoice.amount) FROM invoice JOIN account ON invoice.account_id = account.account_id WHERE account.company_name = 'Halden Freight' AND invoice.paid_on IS NULL
- question: How much did we bill in March 2024?
  sql: SELECT SUM(invoice.amount) FROM invoice WHERE invoice.issued_on >= '2024-03-01' AND invoice.issued_on < '2024-04-01'
- question: Billing per year
  sql: SELECT EXTRACT(YEAR FROM invoice.issued_on), SUM(invoice.amount) FROM invoice GROUP BY EXTRACT(YEAR FROM invoice.issued_on) ORDER BY EXTRACT(YEAR FROM invoice.issued_on)
- question: Our ten biggest customers by amount invoiced
  sql: SELECT account.company_name, SUM(invoice.amount) FROM account JOIN invoice ON account.account_id = invoice.account_id GROUP BY account.company_name ORDER BY SUM(invoice.amount) DESC LIMIT 10
- question: Who closed the most tickets?
  sql: SELECT agent.full_name FROM agent JOIN ticket ON agent.agent_id = ticket.assignee_id WHERE ticket.state = 'closed' GROUP BY agent.full_name ORDER BY COUNT(*) DESC LIMIT 1
- question: Average rating for each priority
  sql: SELECT ticket.priority, AVG(ticket.satisfaction) FROM ticket GROUP BY ticket.priority
- question: Which companies are on the enterprise plan?
  sql: SELECT DISTINCT account.company_name FROM account JOIN subscription ON account.account_id = subscription.account_id JOIN plan ON subscription.plan_id = plan.plan_id WHERE plan.plan_name = 'Enterprise'
- question: Which plan is Brightwell Clinics on?
  sql: SELECT plan.plan_name FROM plan JOIN subscription ON plan.plan_id = subscription.plan_id JOIN account ON subscription.account_id = account.account_id WHERE account.company_name = 'Brightwell Clinics'
- question: What percentage of invoices were paid late?
  sql: SELECT 100.0 * SUM(CASE WHEN invoice.paid_on > invoice.due_on THEN 1 ELSE 0 END) / COUNT(*) FROM invoice
- question: Accounts that have never raised a ticket
  sql: SELECT account.company_name FROM account WHERE NOT account.account_id IN (SELECT ticket.account_id FROM ticket)
- question: How many tickets came in yesterday?
  date: 2025-04-02
  sql: SELECT COUNT(*) FROM ticket WHERE ticket.opened_at >= '2025-04-01' AND ticket.opened_at < '2025-04-02'
- question: Tickets per month this year
  date: 2026-12-18
  sql: SELECT DATE_TRUNC('MONTH', ticket.opened_at), COUNT(*) FROM ticket WHERE ticket.opened_at >= '2026-01-01' AND ticket.opened_at < '2027-01-01' GROUP BY DATE_TRUNC('MONTH', ticket.opened_at) ORDER BY DATE_TRUNC('MONTH', ticket.opened_at)
- question: How many tickets are on hold?
  sql: SELECT COUNT(*) FROM ticket WHERE ticket.state = 'on_hold'
- question: How many tickets has nobody been assigned to?
  sql: SELECT COUNT(*) FROM ticket WHERE ticket.assignee_id IS NULL
- question: Who looks after the Halden Freight account?
  sql: SELECT agent.full_name FROM agent JOIN account ON agent.agent_id = account.owner_id WHERE account.company_name = 'Halden Freight'
- question: List the accounts in my region
  sql: SELECT account.company_name FROM account WHERE account.region = :region
- question: Show me the healthcare accounts
  sql: SELECT account.company_name FROM account WHERE account.industry = 'Healthcare'
- question: Which industry files the most high priority tickets?
  sql: SELECT account.industry FROM account JOIN ticket ON account.account_id = ticket.account_id WHERE ticket.priority = 'high' GROUP BY account.industry ORDER BY COUNT(*) DESC LIMIT 1
- question: Who is our newest customer?
  sql: SELECT account.company_name FROM account ORDER BY account.created_at DESC LIMIT 1
- question: Running total of billing by month
  sql: SELECT DATE_TRUNC('MONTH', invoice.issued_on), SUM(SUM(invoice.amount)) OVER (ORDER BY DATE_TRUNC('MONTH', invoice.issued_on)) FROM invoice GROUP BY DATE_TRUNC('MONTH', invoice.issued_on)
- question: How many days do customers take to pay, on average?
  sql: SELECT AVG(invoice.paid_on - invoice.issued_on) FROM invoice
- question: Customers with more than 5000 in unpaid invoices
  sql: SELECT account.company_name FROM account JOIN invoice ON account.account_id = invoice.account_id WHERE invoice.paid_on IS NULL GROUP BY account.company_name HAVING SUM(invoice.amount) > 5000
- question: How many active subscriptions are there?
  sql: SELECT COUNT(*) FROM subscription WHERE subscription.cancelled_on IS NULL
- question: Tickets that mention login
  sql: SELECT ticket.ticket_id, ticket.subject FROM ticket WHERE ticket.subject LIKE '%login%'
- question: Each region's share of the amount billed
  sql: SELECT account.region, 100.0 * SUM(invoice.amount) / SUM(SUM(invoice.amount)) OVER () FROM account JOIN invoice ON account.account_id = invoice.account_id GROUP BY account.region
- question: 우선순위별 티켓 수는?
  sql: SELECT ticket.priority, COUNT(*) FROM ticket GROUP BY ticket.priority
- question: 2024년 청구 금액 합계는 얼마인가요?
  sql: SELECT SUM(invoice.amount) FROM invoice WHERE invoice.issued_on >= '2024-01-01' AND invoice.issued_on < '2025-01-01'
- question: ¿Cuántas cuentas hay en cada región?
  sql: SELECT account.region, COUNT(*) FROM account GROUP BY account.region
- question: How many users logged in last week?
  date: 2026-02-22
- question: What is the salary of each agent?
- question: What will our MRR be next year?
  date: 2026-08-15
- question: How much did we spend on advertising?
- question: Which features do enterprise customers use most?
- question: What was our uptime in June?
  date: 2026-10-17
