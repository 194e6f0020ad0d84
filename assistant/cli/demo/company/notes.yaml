version: 1
descriptions:
  employees.salary: yearly, in dollars
  customers.rep_id: the sales representative
  products.cost: what we pay for one unit
  orders.status: paid, cancelled or refunded
  orders.amount: the order's total, in dollars
glossary:
  revenue: the sum of orders.amount where status = 'paid'
  margin: products.price - products.cost
  headcount: the number of employees
  매출: the sum of orders.amount where status = 'paid'
  연봉: employees.salary
  원가: products.cost
verified:
  - question: Show revenue by quarter.
    sql: >-
      SELECT date_trunc('quarter', order_date) AS quarter, SUM(amount) AS revenue
      FROM orders WHERE status = 'paid' GROUP BY 1 ORDER BY 1
  - question: Show headcount by city.
    sql: >-
      SELECT departments.city, COUNT(*) AS headcount
      FROM employees JOIN departments ON departments.id = employees.department_id GROUP BY 1
