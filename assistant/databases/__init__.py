"""A customer's databases: their catalog, and bounded read-only execution."""

from assistant.databases.database import Database, open_database
from assistant.databases.errors import DatabaseUnavailable, QueryError, QueryTimeout
from assistant.databases.rows import Rows, json_cell

__all__ = ["Database", "DatabaseUnavailable", "QueryError", "QueryTimeout", "Rows", "json_cell", "open_database"]
