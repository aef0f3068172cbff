"""Controlled French sentences with gold trees."""
