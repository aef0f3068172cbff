"""The DuckDB file: connections, the schema, the guards on SQL, and rows on their way in and out."""
