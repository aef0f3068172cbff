"""The folder beside the database: shards, activation arrays, locks and leftovers."""
