-- Quillfern, an invented tea wholesaler. Every value is a hash of its row's number, so each build gives the same rows.
-- Orders run from 2023 to the day in the variable `today`: "last month" always has some, and the past never changes.

CREATE TEMP MACRO roll(salt, n, sides) AS (md5_number_lower(salt || n) % sides::UBIGINT)::INTEGER;
CREATE TEMP MACRO pick(salt, n, choices) AS choices[1 + roll(salt, n, len(choices))];
-- Each n below the product of the two lengths gets a pair of its own, since the lengths share no factor.
CREATE TEMP MACRO pair(n, firsts, seconds) AS firsts[1 + n % len(firsts)] || ' ' || seconds[1 + n % len(seconds)];

CREATE TABLE departments (id INTEGER PRIMARY KEY, name TEXT NOT NULL, city TEXT NOT NULL);
CREATE TABLE employees (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    title TEXT NOT NULL,
    department_id INTEGER NOT NULL REFERENCES departments (id),
    hire_date DATE NOT NULL,
    salary INTEGER NOT NULL
);
CREATE TABLE customers (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    country TEXT NOT NULL,
    email TEXT,
    rep_id INTEGER NOT NULL REFERENCES employees (id)
);
CREATE TABLE products (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    category TEXT NOT NULL,
    price DECIMAL(8, 2) NOT NULL,
    cost DECIMAL(8, 2) NOT NULL
);
CREATE TABLE orders (
    id INTEGER PRIMARY KEY,
    customer_id INTEGER NOT NULL REFERENCES customers (id),
    product_id INTEGER NOT NULL REFERENCES products (id),
    order_date DATE NOT NULL,
    status TEXT NOT NULL,
    quantity INTEGER NOT NULL,
    amount DECIMAL(10, 2) NOT NULL
);

INSERT INTO departments VALUES
    (1, 'Sales', 'Seoul'), (2, 'Support', 'Busan'), (3, 'Finance', 'Seoul'),
    (4, 'Warehouse', 'Incheon'), (5, 'Purchasing', 'Hamburg'), (6, 'Marketing', 'Toronto');

INSERT INTO employees
SELECT
    n,
    pair(
        n,
        ['Ada', 'Bruno', 'Chiara', 'Dae', 'Elif', 'Farid', 'Greta', 'Hana', 'Ivo', 'Jiwoo', 'Kenji', 'Lena', 'Mateo'],
        ['Albers', 'Baek', 'Costa', 'Dunn', 'Endo', 'Faber', 'Gil', 'Han', 'Ito', 'Jung', 'Kovac']
    ),
    ['Director', 'Manager', 'Specialist', 'Associate'][level],
    CASE WHEN n <= 18 THEN 1 + (n - 1) % 6 ELSE pick('department', n, [1, 1, 1, 2, 2, 3, 4, 4, 5, 6]) END,
    DATE '2016-01-04' + roll('hired', n, CASE WHEN level <= 2 THEN 2000 ELSE 3600 END),
    [118000, 84000, 58000, 39000][level] + 100 * roll('salary', n, 190)
FROM (
    SELECT n, CASE WHEN n <= 6 THEN 1 WHEN n <= 18 THEN 2 ELSE 3 + roll('level', n, 2) END AS level
    FROM generate_series(1, 80) AS numbers (n)
)
ORDER BY n;

INSERT INTO customers
SELECT
    n,
    name,
    pick('country', n, ['Korea', 'Korea', 'Korea', 'Japan', 'Japan', 'Germany', 'Germany', 'Canada', 'Brazil']),
    CASE WHEN roll('email', n, 15) > 0 THEN 'orders@' || lower(replace(name, ' ', '-')) || '.example' END,
    pick('rep', n, reps)
FROM (
    SELECT n, pair(
        n,
        ['Alder', 'Birch', 'Cedar', 'Dune', 'Ember', 'Fjord', 'Garnet', 'Harbor', 'Indigo', 'Juniper', 'Kite', 'Lantern',
         'Maple', 'Nimbus', 'Orchard', 'Pebble', 'Quartz', 'River', 'Saffron', 'Thistle', 'Umber', 'Violet', 'Willow'],
        ['Cafe', 'Bakery', 'Hotel', 'Bistro', 'Market', 'Teahouse', 'Deli', 'Inn', 'Kitchen', 'Grocer', 'Spa']
    ) AS name
    FROM generate_series(1, 240) AS numbers (n)
), (SELECT list(id ORDER BY id) AS reps FROM employees WHERE department_id = 1 AND title <> 'Director')
ORDER BY n;

INSERT INTO products
SELECT id, name, category, price, price * (40 + roll('cost', id, 30)) / 100
FROM (VALUES
    (1, 'Sencha', 'Green', 18.50), (2, 'Sejak', 'Green', 32.00), (3, 'Matcha', 'Green', 41.00),
    (4, 'Dragon Well', 'Green', 27.50), (5, 'Jasmine Pearl', 'Green', 29.90), (6, 'Assam', 'Black', 12.40),
    (7, 'Darjeeling', 'Black', 24.00), (8, 'Earl Grey', 'Black', 14.20), (9, 'Ceylon', 'Black', 11.80),
    (10, 'Masala Chai', 'Black', 15.60), (11, 'Iron Goddess', 'Oolong', 34.50), (12, 'Milk Oolong', 'Oolong', 26.30),
    (13, 'Red Robe', 'Oolong', 48.00), (14, 'Chamomile', 'Herbal', 9.90), (15, 'Peppermint', 'Herbal', 8.70),
    (16, 'Rooibos', 'Herbal', 10.50), (17, 'Roasted Barley', 'Herbal', 6.40), (18, 'Glass Teapot', 'Teaware', 38.00),
    (19, 'Bamboo Whisk', 'Teaware', 16.00), (20, 'Iron Kettle', 'Teaware', 95.00)
) AS listed (id, name, category, price);

-- The last ten customers and the last product have no orders, so that "who never ordered?" has an answer.
INSERT INTO orders
SELECT row_number() OVER (ORDER BY n), customer_id, product_id, day, status, quantity, quantity * price
FROM (
    SELECT
        n,
        1 + least(roll('customer', n, 230), roll('regular', n, 400)) AS customer_id,
        1 + roll('product', n, 19) AS product_id,
        DATE '2023-01-01' + (n // 6)::INTEGER AS day,
        CASE roll('status', n, 14) WHEN 0 THEN 'cancelled' WHEN 1 THEN 'refunded' ELSE 'paid' END AS status,
        1 + roll('quantity', n, 60) AS quantity
    FROM range(6 * (1 + getvariable('today') - DATE '2023-01-01')) AS slots (n)
    WHERE n % 6 = 0 OR roll('busy', n, 5) < 2
)
JOIN products ON products.id = product_id
ORDER BY n;
