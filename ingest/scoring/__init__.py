"""Scoring items in one tree-shaped pass. Needs torch, numpy and transformers alone."""
