"""What was seen inside a model, as rows of the warehouse's tables."""

import numpy as np
import polars as pl
import pyarrow as pa

from agreebase.errors import AgreebaseError
from agreebase.ingest.scoring.batches import Attention, Batch, Items, Lens, Result


def inspected_rows(batch: Batch, result: Result) -> dict[str, pl.DataFrame]:
    """Return, by table, the rows of a result's attention or lens. Most results have neither."""
    items = batch.items
    if result.inspected is None:
        if batch.inspection and (result.items.reason == "").any():
            raise AgreebaseError(
                "The model's back end cannot look inside it.", code="cannot-inspect"
            )
        return {}
    if isinstance(result.inspected, Lens):
        return {"agreebase_lens": _lens_rows(items, result.inspected)}
    by_query = [_attention_rows(items, attention) for attention in result.inspected]
    return {"agreebase_attention": pl.concat(by_query, rechunk=True)}


def _lens_rows(items: Items, lens: Lens) -> pl.DataFrame:
    item, layer = np.indices(lens.margins.shape).reshape(2, -1)
    columns = {
        "item_id": items.item_id[lens.item[item]],
        "layer": layer,
        "margin": lens.margins.ravel(),
        "piece_margin": lens.piece_margins.ravel(),
    }
    return pl.DataFrame(columns)


def _attention_rows(items: Items, attention: Attention) -> pl.DataFrame:
    block, head = np.indices(attention.entropy.shape).reshape(2, -1)
    weights = attention.weights.reshape(len(block), -1)  # (blocks * heads, words + 2)
    on_words = weights[:, 1:-1].ravel()
    offsets = np.arange(len(block) + 1) * (weights.shape[1] - 2)
    columns = {
        "layer": block + 1,
        "head": head + 1,
        "entropy": attention.entropy.ravel(),
        "start_weight": weights[:, 0],
        "end_weight": weights[:, -1],
    }
    lists = pa.ListArray.from_arrays(offsets, pa.array(on_words, mask=np.isnan(on_words)))
    return pl.DataFrame(columns, nan_to_null=True).with_columns(
        item_id=pl.lit(items.item_id[attention.item]),
        query=pl.lit(attention.query),
        weights=pl.Series(lists),
    )
