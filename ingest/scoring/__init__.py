"""Aligning, laying out and running: arrays in, arrays out, and no database."""
