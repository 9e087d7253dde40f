"""Spark's SQL, parsed by sqlglot and run by DuckDB. Importing a module here needs the sql extra."""
