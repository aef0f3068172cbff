"""Exporting the public relations."""

import polars as pl

from agreebase.exporting import PUBLIC_RELATIONS

from support.storage import contents


def test_export_writes_every_public_relation(studied, cli):
    cli("export", "it's [here]")
    stored = contents(studied)
    for name in PUBLIC_RELATIONS:
        [(n_rows, _)] = stored[name]
        assert len(pl.read_parquet(f"it's [here]/{name}.parquet", glob=False)) == n_rows
