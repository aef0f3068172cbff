"""Models that read from left to right."""
