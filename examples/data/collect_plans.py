"""Run a varied workload on PostgreSQL and write its plans as JSON Lines.

    python collect_plans.py plans.jsonl.gz --count 400

It needs `psql`, which finds the server through PGHOST, PGPORT, PGUSER and so on. The tables are synthetic and
temporary, so nothing is left in the database.
"""

import argparse
import gzip
import json
import random
import subprocess

SETUP = """
SET jit = off;
SET temp_buffers = '128MB';
SELECT setseed(0) \\g /dev/null
CREATE TEMP TABLE customers AS SELECT id, (random() ^ 2 * 40)::int AS region, (18 + random() * 60)::int AS age
    FROM generate_series(1, 20000) id;
CREATE TEMP TABLE products AS SELECT id, (random() * 25)::int AS category, (1 + random() ^ 3 * 500)::int AS price
    FROM generate_series(1, 3000) id;
CREATE TEMP TABLE orders AS SELECT id, 1 + (random() ^ 2 * 19999)::int AS customer, (random() * 1000)::int AS day,
    md5(id::text) AS note FROM generate_series(1, 80000) id;
CREATE TEMP TABLE items AS SELECT 1 + (random() * 79999)::int AS sale, 1 + (random() ^ 2 * 2999)::int AS product,
    1 + (random() * 9)::int AS quantity FROM generate_series(1, 200000);
ALTER TABLE customers ADD PRIMARY KEY (id);
ALTER TABLE products ADD PRIMARY KEY (id);
ALTER TABLE orders ADD PRIMARY KEY (id);
CREATE INDEX ON orders (customer);
CREATE INDEX ON orders (day);
CREATE INDEX ON items (sale);
ANALYZE customers, products, orders, items;
"""

# Neighbours in this chain join on the condition between them.
CHAIN = ["customers", "orders", "items", "products"]
JOINS = ["customers.id = orders.customer", "orders.id = items.sale", "items.product = products.id"]
COLUMNS = {
    "customers": {"region": 40, "age": 78, "id": 20000},
    "orders": {"day": 1000, "customer": 20000},
    "items": {"quantity": 10, "sale": 80000},
    "products": {"category": 25, "price": 500},
}


def query(rng):
    first = rng.randrange(4)
    last = rng.randrange(first, 4)
    tables, conditions = CHAIN[first : last + 1], JOINS[first:last]
    columns = [(f"{table}.{name}", top) for table in tables for name, top in COLUMNS[table].items()]
    for column, top in rng.sample(columns, rng.randint(1, 2)):
        conditions.append(f"{column} {rng.choice('<<>=')} {round(top * rng.random() ** 2)}")
    if "orders" in tables and rng.random() < 0.2:
        conditions.append(f"orders.note LIKE '%{rng.randrange(256):02x}%'")
    if tables[-1] == "customers" and rng.random() < 0.4:
        conditions.append(f"{rng.choice(['', 'NOT '])}EXISTS (SELECT FROM orders WHERE {JOINS[0]} AND day < 100)")
    source, key = f"FROM {', '.join(tables)} WHERE {' AND '.join(conditions)}", rng.choice(columns)[0]
    return rng.choice(
        [
            f"SELECT * {source}",
            f"SELECT count(*) {source}",
            f"SELECT count(DISTINCT {key}) {source}",
            f"SELECT {key}, count(*) {source} GROUP BY 1 ORDER BY 2",
            f"SELECT * {source} ORDER BY {key} LIMIT {rng.choice([10, 1000])}",
            f"SELECT rank() OVER (ORDER BY {key}) {source}",
        ]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output", help="a .jsonl.gz file")
    parser.add_argument("--count", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    rng = random.Random(arguments.seed)
    explains = [f"EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) {query(rng)};\n" for _ in range(arguments.count)]
    psql = ["psql", "--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "-0", "--set", "ON_ERROR_STOP=1"]
    printed = subprocess.run(psql, input=SETUP + "".join(explains), stdout=subprocess.PIPE, text=True, check=True)
    with gzip.open(arguments.output, "wt") as file:
        file.writelines(json.dumps(json.loads(plan)) + "\n" for plan in printed.stdout.split("\0") if plan.strip())


if __name__ == "__main__":
    main()
