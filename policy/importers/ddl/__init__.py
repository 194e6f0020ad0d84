"""Reads SQL scripts: a schema's DDL, as people and dump tools write it."""

from policy.importers.ddl.schema import read_ddl

__all__ = ["read_ddl"]
