"""Profiles of small databases, and all that a caller can learn from one."""

import sqlite3
from contextlib import closing

from assistant.databases import open_database
from assistant.profile import visible_profile
from assistant.profile.collect import collect
from assistant.profile.plan import plan_profile
from policy import Guard, Policy

READS_ALL = 'version: 1\nroles: {all: {tables: {"*": "*"}}}'


class Profiled:
    def __init__(self, profile, catalog, policy):
        self.profile, self.catalog = profile, catalog
        self.enforce(policy)

    def enforce(self, policy, catalog=None):
        self.catalog = catalog or self.catalog
        self.guard = Guard(self.catalog, Policy.from_yaml(policy))

    def seen_by(self, *roles, **attributes):
        return visible_profile(self.profile, self.guard.clearance(roles or ["all"], attributes))

    def column(self, label, *roles):
        table, column = label.split(".")
        return self.seen_by(*roles).column(self.catalog.table(table), column)

    def found(self, text, *roles):
        return [(match.column, match.value, match.score) for match in self.seen_by(*roles).find_values(text)]

    def everything(self, text, *roles, **attributes):
        seen = self.seen_by(*roles, **attributes)
        tables = self.guard.clearance(roles, attributes).catalog.tables
        facts = [(seen.table(table), seen.copy_of(table), seen.alias_of(table)) for table in tables]
        columns = [seen.column(t, name) for t in tables for name in t.column_names]
        return repr((facts, columns, seen.find_values(text, 5)))


async def profiled(database, folder, policy=READS_ALL, *, every_role=False, **options):
    catalog = database.catalog()
    plan = plan_profile(catalog, Policy.from_yaml(policy), every_role=every_role)
    return Profiled(await collect(database, plan, folder / "profile.sqlite", **options), catalog, policy)


async def profiled_script(script, folder, policy=READS_ALL, **options):
    """Runs the script on the folder's SQLite file first."""
    with closing(sqlite3.connect(folder / "data.db")) as connection:
        connection.executescript(f"PRAGMA synchronous = OFF; {script}")
    with open_database(f"sqlite:///{folder}/data.db") as database:
        return await profiled(database, folder, policy, **options)
