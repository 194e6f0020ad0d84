"""The guard's reading of SQL: `check.py` for a caller's statement, and `fragments.py` for the policy's own SQL."""
