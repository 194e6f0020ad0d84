"""What a large policy costs, in CPU time: 100 roles, each with 100 tables and a row filter, on 2,000 tables."""

import time
from collections.abc import Callable
from statistics import median

from policy import Catalog, Guard, Policy
from policy.tools import diff, lint

TABLES, COLUMNS, ROLES, GRANTS = 2000, 15, 100, 100
QUERY = "SELECT a.c1, COUNT(*) FROM t0 a JOIN t1 b ON a.c0 = b.c0 GROUP BY a.c1"


def ddl() -> str:
    columns = ", ".join(f"c{number} INTEGER" for number in range(COLUMNS))
    return "\n".join(f"CREATE TABLE t{number} ({columns});" for number in range(TABLES))


def policy_text() -> str:
    lines = ["version: 1", "hidden: [t9, '*.c14']", "roles:", "  all: {tables: {public.*: {except: [t8]}}}"]
    for role in range(ROLES):
        lines += [f"  r{role}:", "    tables:", "      t0: {columns: '*', rows: c0 = :id}", "      t1: '*'"]
        lines += [f"      t{10 + (role * 19 + n) % (TABLES - 10)}: [c0, c1, c2, c3]" for n in range(GRANTS - 2)]
    return "\n".join(lines)


def report(what: str, run: Callable[[int], object], times: int) -> None:
    seconds = []
    for number in range(times):
        start = time.process_time()
        run(number)
        seconds.append(time.process_time() - start)
    print(f"{what:<52}{1000 * median(seconds):>10.3f} ms  (n={times})")


def main() -> None:
    text = policy_text()
    report("read the DDL", lambda _: Catalog.from_ddl(ddl(), "postgres"), 5)
    report(f"read the policy ({len(text) // 1000} kB)", lambda run: Policy.from_yaml(f"{text}\n# {run}"), 5)
    catalog, policy = Catalog.from_ddl(ddl(), "postgres"), Policy.from_yaml(text)
    guard = Guard(catalog, policy)
    assert guard.check(QUERY, ["r0"], {"id": 0}).filtered
    report("a new guard's first check", lambda _: Guard(catalog, policy).check(QUERY, ["r0"], {"id": 0}), 5)
    report("a role's first clearance", lambda n: guard.clearance([f"r{n}"]), ROLES)
    report("a new pair of roles' clearance", lambda n: guard.clearance([f"r{n}", f"r{n - 1 & 63}"]), ROLES)
    report("a new caller's clearance", lambda n: guard.clearance(["r0"], {"id": n + 1}), 1000)
    report("a later check", lambda _: guard.check(QUERY, ["r0"], {"id": 0}), 1000)
    report("lint", lambda _: lint(policy, catalog), 5)
    edited = Policy.from_yaml(text.replace("t1: '*'", "t1: [c0]"))
    report("diff, with every role changed", lambda _: diff(policy, edited, catalog), 5)


if __name__ == "__main__":
    main()
