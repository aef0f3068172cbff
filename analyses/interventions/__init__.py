"""Experiments that change the forward pass, and score again."""
