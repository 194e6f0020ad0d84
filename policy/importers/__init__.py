"""Reads SQL scripts: a catalog from DDL, and a policy from PostgreSQL's grants."""
