"""The guard's reading of SQL. `check` is the whole of it; the rest serves the policy's own SQL."""

from policy.sql.check import check
from policy.sql.fragments import SqlFragment, resolve_expression, view_reads

__all__ = ["SqlFragment", "check", "resolve_expression", "view_reads"]
