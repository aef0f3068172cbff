"""Models that read from left to right.

A form is scored after its prefix, without the words that follow it. Sequences that start alike are
merged into trees, so a mask costs only the few pieces that it changes.
"""
