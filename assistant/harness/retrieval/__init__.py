"""Finds the tables, notes and examples that bear on a question."""
