"""A data frame given to `add`. It is saved in the store, so that it is read, and can be added again, as any file is."""

import hashlib
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import polars as pl

from agreebase.errors import AgreebaseError
from agreebase.reports.table_formats import to_csv
from agreebase.store.folder import FRAMES, Store

DEFAULT_DATASET = "stimuli"


@runtime_checkable
class PandasFrame(Protocol):
    """pandas is not needed to recognise one."""

    index: Any
    columns: Any

    def to_csv(self, *, index: bool) -> str: ...


DataFrame = pl.DataFrame | pl.LazyFrame | PandasFrame


def saved_frame(store: Store, frame: DataFrame) -> Path:
    """The same rows get the same file. A pandas index is a column only if it has a name."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        text = to_csv(frame.lazy().collect(), raw=True)
    else:
        text = frame.to_csv(index=any(frame.index.names))
    if len(text.splitlines()) < 2:
        raise AgreebaseError("This data frame has no rows.")
    path = store.folder(FRAMES) / f"{hashlib.sha256(text.encode()).hexdigest()[:16]}.csv"
    path.write_text(text, "utf-8", newline="")
    return path
