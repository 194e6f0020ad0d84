"""The guard's reading of SQL. `check` is the whole of it; the rest serves the policy's own SQL."""

from policy.sql.check import check
from policy.sql.fragments import Fragment, resolve_expression, view_reads

__all__ = ["Fragment", "check", "resolve_expression", "view_reads"]
