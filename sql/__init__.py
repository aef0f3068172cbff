"""The SQL files: migrations, views, conditions, named queries, and the statements that jobs run."""
