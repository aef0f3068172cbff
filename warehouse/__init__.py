"""A DuckDB warehouse for studying grammatical agreement in language models."""

import lazy_loader

# The names of __init__.pyi are imported on first use, so that the command line starts without
# torch, and a worker without DuckDB.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
