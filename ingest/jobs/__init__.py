"""Jobs: planning what is missing, having workers compute it, and committing their shards."""
