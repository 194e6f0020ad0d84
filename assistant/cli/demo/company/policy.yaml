version: 1
tags:
  confidential: [employees.salary, products.cost]
roles:
  # Everybody: the staff directory and the price list.
  staff:
    tables:
      departments: "*"
      employees: {columns: "*", except: [tag:confidential]}
      products: {columns: "*", except: [tag:confidential]}

  # The customers of the caller's own country, and their orders.
  sales:
    inherits: [staff]
    tables:
      customers:
        columns: "*"
        rows: country = :country
      orders:
        columns: "*"
        rows: customer_id IN (SELECT id FROM customers WHERE country = :country)

  # Every customer and order, without money, and with only the domain of an email address.
  support:
    inherits: [staff]
    tables:
      customers:
        columns: "*"
        masks:
          email: {sql: "'***@' || split_part(email, '@', 2)"}
      orders: [id, customer_id, product_id, order_date, status, quantity]

  # All the money, and no contact details.
  finance:
    tables:
      departments: "*"
      employees: "*"
      products: "*"
      orders: "*"
      customers: [id, name, country, rep_id]

tests:
  - {roles: [staff], sql: SELECT name FROM employees ORDER BY salary, expect: deny}
  - {roles: [finance], sql: SELECT AVG(salary) FROM employees, expect: allow}
  - {roles: [finance], sql: SELECT email FROM customers, expect: deny}
  - {roles: [sales], attributes: {country: Korea}, sql: SELECT SUM(amount) FROM orders, expect: filtered}
  - {roles: [support], sql: SELECT SUM(amount) FROM orders, expect: deny}
  - {roles: [support], sql: SELECT email FROM customers, expect: masked}
