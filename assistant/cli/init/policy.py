"""A cautious policy to start from."""

from collections.abc import Iterable, Iterator

from sqlglot import exp

from assistant.cli.init.sensitive import is_sensitive_column, is_sensitive_table
from policy.catalog import Catalog, Table
from policy.files import yaml_scalar
from policy.rules.names import written_form
from policy.sql.table_nodes import short_name

ROLE = "staff"

_HEAD = f"""\
# Who may read what. Nothing is readable until it is granted here.
# After an edit: rolesql policy lint && rolesql policy test
version: 1
roles:
  # A starting point, to review before anyone uses it. Columns are listed by name, so a new one stays withheld.
  # Those whose names look sensitive are left out, with what is computed from them. That guess misses some.
  {ROLE}:
    tables:"""
_EXAMPLE = f"""
  # A role with more rights looks like this. Grants add up, so its filters and masks do not narrow what it inherits:
  # to limit it to some rows of a table, take that table out of {ROLE}.
  # manager:
  #   inherits: [{ROLE}]
  #   tables:
  #     TABLE: "*"                  # every column, later ones too
  #     OTHER_TABLE:
  #       columns: "*"
  #       except: [COLUMN]
  #       rows: region = :region    # SQL; :region is an attribute of the caller
  #       masks: {{email: redact}}    # nullify, redact, last4 or {{sql: ...}}
"""


def first_policy(catalog: Catalog) -> str:
    lines, schemas = [_HEAD], _granted_schemas(catalog)
    for table in catalog.tables:
        lines += (f"      {line}" for line in _grant(catalog, table, schemas))
    lines.append(_EXAMPLE)
    if tests := list(_tests(catalog, schemas)):
        lines += ["tests:", *tests]
    return "\n".join(lines).rstrip() + "\n"


def _granted_schemas(catalog: Catalog) -> frozenset[str]:
    """With an empty default schema, the data is in the others. On MySQL and Trino, so is other applications'."""
    has_tables = any(table.schema == catalog.schema and not table.is_view for table in catalog.tables)
    if has_tables or catalog.rules.spans_server or catalog.rules.has_catalogs:
        return frozenset([catalog.schema])
    return catalog.schemas


def _why_not_granted(table: Table, schemas: frozenset[str]) -> str | None:
    """Why the whole table is left for the admin to grant."""
    if is_sensitive_table(table):
        return "its name looks sensitive"
    if table.is_view:
        return "a view may show withheld columns"
    if table.parents:
        return "it inherits a table, and would go round that one's restrictions"
    return None if table.schema in schemas else "outside the default schema"


def _grant(catalog: Catalog, table: Table, schemas: frozenset[str]) -> Iterator[str]:
    name = written_form(*short_name(table, catalog))
    sensitive = [column for column in table.column_names if is_sensitive_column(table, column)]
    grant = f"{yaml_scalar(name)}: [{_listed(column for column in table.column_names if column not in sensitive)}]"
    reason = _why_not_granted(table, schemas)
    yield f"# {grant}  # not granted: {reason}" if reason else grant
    if sensitive:
        yield f"#   left out: {_listed(sensitive)}"


def _listed(columns: Iterable[str]) -> str:
    return ", ".join(yaml_scalar(written_form(column)) for column in columns)


def _tests(catalog: Catalog, schemas: frozenset[str]) -> Iterator[str]:
    granted = [table for table in catalog.tables if not _why_not_granted(table, schemas)]
    for expect, sensitive in (("allow", False), ("deny", True)):
        cases = (
            (table, name)
            for table in granted
            for name in table.column_names
            if is_sensitive_column(table, name) == sensitive
        )
        if case := next(cases, None):
            *parts, column = (
                exp.to_identifier(name, quoted=True).sql(catalog.dialect)
                for name in (*short_name(case[0], catalog), case[1])
            )
            table = ".".join(parts)
            yield f"  - {{roles: [{ROLE}], sql: {yaml_scalar(f'SELECT {column} FROM {table}')}, expect: {expect}}}"
