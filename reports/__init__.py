"""The HTML report and its Altair charts. They read the database, and never write to it.

`page.py` lists the report's sections and writes the page. Each module of `sections/` has one
section's queries, charts, tables, findings and gaps, and gets its rows through `data.py`.

`studies/` is the exception: it runs a study file's jobs, and then writes its tables and its report.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
