"""The DuckDB file: connections, the schema, rows on their way in, and SQL as text."""
