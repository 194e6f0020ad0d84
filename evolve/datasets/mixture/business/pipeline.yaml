dialect: duckdb
schema: |
  CREATE TABLE users (user_id INTEGER PRIMARY KEY, display_name TEXT, territory TEXT, role TEXT);
  CREATE TABLE campaigns (campaign_id INTEGER PRIMARY KEY, campaign_name TEXT, medium TEXT, spend DOUBLE, launch_date DATE);
  CREATE TABLE leads (lead_id INTEGER PRIMARY KEY, contact_name TEXT, company TEXT, campaign_id INTEGER REFERENCES campaigns(campaign_id), created_date DATE, is_qualified BOOLEAN);
  CREATE TABLE deals (deal_id INTEGER PRIMARY KEY, lead_id INTEGER REFERENCES leads(lead_id), owner_id INTEGER REFERENCES users(user_id), deal_name TEXT, stage TEXT, value_usd DOUBLE, close_date DATE);
  CREATE TABLE activities (activity_id INTEGER PRIMARY KEY, deal_id INTEGER REFERENCES deals(deal_id), type TEXT, happened_at TIMESTAMP, minutes INTEGER);
values:
  users.territory: [West, East, Central, International]
  users.role: [AE, SDR, Manager]
  campaigns.medium: [Email, Paid Search, Social, Trade Show]
  deals.stage: [Prospecting, Proposal, Negotiation, Closed Won, Closed Lost]
  activities.type: [call, meeting, demo, email]
notes:
  glossary:
    pipeline: the value of deals whose stage is neither 'Closed Won' nor 'Closed Lost'
    bookings: SUM(deals.value_usd) where stage = 'Closed Won'
  descriptions:
    users.role: AE is an account executive, SDR a sales development rep
own_rows: {deals: 'owner_id = :owner_id'}
attributes: {owner_id: 1}
questions:
- question: How many deals did we win this quarter?
  date: 2025-05-10
  sql: SELECT COUNT(*) FROM deals WHERE deals.stage = 'Closed Won' AND deals.close_date >= '2025-04-01' AND deals.close_date < '2025-07-01'
- question: and lose?
  follows: true
  date: 2025-05-10
  sql: SELECT COUNT(*) FROM deals WHERE deals.stage = 'Closed Lost' AND deals.close_date >= '2025-04-01' AND deals.close_date < '2025-07-01'
- question: How big is the pipeline?
  sql: SELECT SUM(deals.value_usd) FROM deals WHERE NOT deals.stage IN ('Closed Won', 'Closed Lost')
- question: Bookings by territory in 2024
  sql: SELECT users.territory, SUM(deals.value_usd) FROM users JOIN deals ON users.user_id = deals.owner_id WHERE deals.stage = 'Closed Won' AND deals.close_date >= '2024-01-01' AND deals.close_date < '2025-01-01' GROUP BY users.territory
- question: Show my deals in negotiation
  sql: SELECT deals.deal_name FROM deals WHERE deals.owner_id = :owner_id AND deals.stage = 'Negotiation'
- question: Show me all deals worth more than 100k
  sql: SELECT deals.deal_name FROM deals WHERE deals.value_usd > 100000
- question: What percentage of leads are qualified?
  sql: SELECT 100.0 * SUM(CASE WHEN leads.is_qualified = TRUE THEN 1 ELSE 0 END) / COUNT(*) FROM leads
- question: Which campaign brought the most leads?
  sql: SELECT campaigns.campaign_name FROM campaigns JOIN leads ON campaigns.campaign_id = leads.campaign_id GROUP BY campaigns.campaign_name ORDER BY COUNT(*) DESC LIMIT 1
- question: How much have we spent on trade shows?
  sql: SELECT SUM(campaigns.spend) FROM campaigns WHERE campaigns.medium = 'Trade Show'
- question: Who are the account executives?
  sql: SELECT users.display_name FROM users WHERE users.role = 'AE'
- question: Count of deals at each stage
  sql: SELECT deals.stage, COUNT(*) FROM deals GROUP BY deals.stage
- question: add their total value
  follows: true
  sql: SELECT deals.stage, COUNT(*), SUM(deals.value_usd) FROM deals GROUP BY deals.stage
- question: What is the typical deal size?
  sql: SELECT AVG(deals.value_usd) FROM deals
- question: Which deals are due to close next month?
  date: 2027-04-13
  sql: SELECT deals.deal_name FROM deals WHERE deals.close_date >= '2027-05-01' AND deals.close_date < '2027-06-01'
- question: How many demos were held in the past 2 weeks?
  date: 2025-08-12
  sql: SELECT COUNT(*) FROM activities WHERE activities.type = 'demo' AND activities.happened_at >= '2025-07-29' AND activities.happened_at < '2025-08-13'
- question: Deals without any activity
  sql: SELECT deals.deal_name FROM deals WHERE NOT deals.deal_id IN (SELECT activities.deal_id FROM activities)
- question: Who owns the Orion Renewal deal?
  sql: SELECT users.display_name FROM users JOIN deals ON users.user_id = deals.owner_id WHERE deals.deal_name = 'Orion Renewal'
- question: New leads by month this year
  date: 2027-02-24
  sql: SELECT DATE_TRUNC('MONTH', leads.created_date), COUNT(*) FROM leads WHERE leads.created_date >= '2027-01-01' AND leads.created_date < '2028-01-01' GROUP BY DATE_TRUNC('MONTH', leads.created_date) ORDER BY DATE_TRUNC('MONTH', leads.created_date)
- question: Value won from each marketing channel
  sql: SELECT campaigns.medium, SUM(deals.value_usd) FROM campaigns JOIN leads ON campaigns.campaign_id = leads.campaign_id JOIN deals ON leads.lead_id = deals.lead_id WHERE deals.stage = 'Closed Won' GROUP BY campaigns.medium
- question: Which salesperson won the most business last year?
  date: 2026-02-18
  sql: SELECT users.display_name FROM users JOIN deals ON users.user_id = deals.owner_id WHERE deals.stage = 'Closed Won' AND deals.close_date >= '2025-01-01' AND deals.close_date < '2026-01-01' GROUP BY users.display_name ORDER BY SUM(deals.value_usd) DESC LIMIT 1
- question: How many hours has Ravi Menon spent on calls?
  sql: SELECT SUM(activities.minutes) / 60.0 FROM activities JOIN deals ON activities.deal_id = deals.deal_id JOIN users ON deals.owner_id = users.user_id WHERE users.display_name = 'Ravi Menon' AND activities.type = 'call'
- question: Cumulative number of leads by month
  sql: SELECT DATE_TRUNC('MONTH', leads.created_date), SUM(COUNT(*)) OVER (ORDER BY DATE_TRUNC('MONTH', leads.created_date)) FROM leads GROUP BY DATE_TRUNC('MONTH', leads.created_date)
- question: Which companies appear more than once among the leads?
  sql: SELECT leads.company FROM leads GROUP BY leads.company HAVING COUNT(*) > 1
- question: When was the last meeting on Orion Renewal?
  sql: SELECT MAX(activities.happened_at) FROM activities JOIN deals ON activities.deal_id = deals.deal_id WHERE activities.type = 'meeting' AND deals.deal_name = 'Orion Renewal'
- question: 이번 달에 새로 생긴 리드는 몇 개인가요?
  date: 2027-05-13
  sql: SELECT COUNT(*) FROM leads WHERE leads.created_date >= '2027-05-01' AND leads.created_date < '2027-06-01'
- question: 내 거래 목록을 보여줘
  sql: SELECT deals.deal_name FROM deals WHERE deals.owner_id = :owner_id
- question: What is the click-through rate of each campaign?
- question: How much commission did Ravi Menon earn?
- question: Which competitor do we lose to most?
- question: How many followers do we have?
