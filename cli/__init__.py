"""The command line: options in, and rendering out.

A command passes its options to the Python function of the same name, and prints the result. Each
imports that function only when it runs, so that `--help` needs neither torch nor DuckDB.
"""
