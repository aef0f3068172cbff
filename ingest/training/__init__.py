"""Training an incremental transformer on plain text."""
