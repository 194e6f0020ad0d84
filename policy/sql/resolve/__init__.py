"""Resolve every name while printing the SQL that will run.

There is one pass, and the only way to print a column is to record its read. So the SQL cannot hold a reference that
the verdict lacks.

SQL nests: an expression holds a query, which holds expressions. So these modules are one recursive walk, a file for
each kind of name or clause, and they import each other in a circle on purpose. Each function takes the walk's state,
the `Resolver`, as `r`. Start reading at `queries.query` and `Resolver.methods`.
"""
