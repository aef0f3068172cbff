"""Whatever differs by device, in the form in which it runs.

These tests need a GPU, or the stand-in for one: `pytest -p stand_in`.
"""
