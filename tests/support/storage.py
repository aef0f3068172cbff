"""Looking at a warehouse's file from outside, as its user or its sender would."""

import duckdb

from agreebase.database import schema
from agreebase.exporting import PUBLIC_RELATIONS


def in_duckdb(sql, path="agreebase.duckdb"):
    """Run SQL in a plain DuckDB client, which has none of our guards, and return the rows."""
    with duckdb.connect(path) as connection:
        return connection.execute(sql).fetchall()


def contents(warehouse, *, without=()):
    """Return the count and a checksum of the rows of each public relation."""
    sql = "select count(*), sum(hash(relation)::hugeint) from {} as relation"
    with warehouse.read() as connection:
        return {
            name: connection.execute(sql.format(name)).fetchall()
            for name in PUBLIC_RELATIONS
            if name not in without
        }


def add_migration(monkeypatch, sql):
    """Make today's format an old one, which this SQL migrates."""
    migrations = schema.migrations()
    migrations[max(migrations) + 1] = ("next", sql)
    monkeypatch.setattr(schema, "migrations", lambda: migrations)
