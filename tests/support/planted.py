"""Stimuli with margins of our choosing, which need no model."""

import numpy as np
import polars as pl

from agreebase.progress import Progress


class Notes(Progress):
    def __init__(self):
        self.text = ""

    def note(self, message):
        self.text += f"{message}\n"


def plant(warehouse, margins, run="model", condition="none", family=None):
    """Give the items these margins, in order, with no model."""
    with warehouse.write() as connection:
        if not connection.execute("from runs where run = ?", [run]).fetchall():
            required = (
                "select column_name, data_type from duckdb_columns() "
                "where table_name = 'runs' and not is_nullable and column_default is null"
            )
            blank = {
                name: "0" if kind != "JSON" and "MAP" not in kind else "{}"
                for name, kind in connection.execute(required).fetchall()
            }
            row = blank | {
                "run": run,
                "model": run,
                "family": family or run,
                "kind": "causal",
                "scoring_version": 10**6,
                "settings": "{takes_masks=true, takes_scopes=true}",
            }
            connection.execute(
                f"insert into runs ({', '.join(row)}) values ({', '.join('?' * len(row))})",
                list(row.values()),
            )
        connection.execute(
            "insert into scores by name select $1 as run, $2 as condition, item_id, ($2 != 'none')::int as n_hidden, "
            " 0 as n_unknown, "
            "$3[item_id] as logp_correct, 0 as logp_wrong, 0 as logp_end_correct, 0 as logp_end_wrong "
            "from items where $3[item_id] is not null",
            [run, condition, list(margins)],
        )


def stimuli(n_frames, **columns):
    frames = np.repeat(np.arange(n_frames), 4)
    own = {"frame": frames, "a": ["x", "x", "y", "y"] * n_frames, "b": ["p", "q"] * 2 * n_frames}
    texts = [f"The [cat{number}] here {{is|are}} big." for number in range(len(frames))]
    return pl.DataFrame({"sentence": texts, **own, **columns})
