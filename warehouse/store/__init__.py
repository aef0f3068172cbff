"""The folder beside the database: shards, activation arrays and locks."""
