"""Stimuli with margins of our choosing, which need no model."""

import numpy as np
import polars as pl

from agreebase.runs import Run, store_run

from support.diagnostics import Listener


class Notes(Listener):
    """A listener that also has the `text` of its notes, one on each line."""

    @property
    def text(self):
        return "".join(f"{note}\n" for note in self.notes)


def plant(warehouse, margins, run="model", condition="none", family=None):
    """Give the items these margins, in order. An item whose margin is None stays unscored."""
    with warehouse.write() as connection:
        store_run(connection, planted_run(run, family))
        connection.execute(
            """
            insert into scores by name
            select
                $1 as run, $2 as condition, item_id, ($2 != 'none')::int as n_hidden,
                0 as n_unknown, $3[item_id] as logp_correct, 0 as logp_wrong,
                0 as logp_end_correct, 0 as logp_end_wrong
            from items
            where $3[item_id] is not null
            """,
            [run, condition, list(margins)],
        )


def planted_run(name, family=None):
    """Return a run of a causal model that does not exist, and that can take any mask."""
    return Run(
        run=name,
        model=name,
        family=family,
        source="hub",
        asked_as=name,
        asked_dtype="float32",
        dtype="float32",
        device="cpu",
        fingerprint=f"weights of {name}",
        kind="causal",
        architecture="planted",
        n_layers=0,
        n_heads=None,
        width=0,
        settings={},
        versions={},
        takes_masks=True,
        takes_scopes=True,
        has_item_vectors=False,
        last_hidden_word=-2,
        last_editable_layer=0,
    )


def stimuli(n_frames, **columns):
    """Return four stimuli for each frame, which cross `a` (x, y) with `b` (p, q).

    Other columns can be given by their names, with a value for each stimulus.
    """
    design = {
        "sentence": [f"The [cat{number}] here {{is|are}} big." for number in range(4 * n_frames)],
        "frame": np.repeat(np.arange(n_frames), 4),
        "a": ["x", "x", "y", "y"] * n_frames,
        "b": ["p", "q", "p", "q"] * n_frames,
    }
    return pl.DataFrame(design | columns)
