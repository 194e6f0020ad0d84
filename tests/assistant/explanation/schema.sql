CREATE TABLE employees (
    id INTEGER PRIMARY KEY, name TEXT, title TEXT, salary INTEGER, manager_id INTEGER REFERENCES employees (id)
);
CREATE TABLE customers (
    id INTEGER PRIMARY KEY, name TEXT, country TEXT, email TEXT, rep_id INTEGER REFERENCES employees (id)
);
CREATE TABLE orders (
    id INTEGER PRIMARY KEY, customer_id INTEGER REFERENCES customers (id), order_date DATE, paid_at TIMESTAMP,
    status TEXT, amount DECIMAL(10, 2)
);
CREATE TABLE transfers (sender_id INTEGER REFERENCES employees (id), receiver_id INTEGER REFERENCES employees (id));
