"""What `intervene` returns, and says on the command line and in a notebook."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from agreebase.analyses.caveats import find_caveats
from agreebase.analyses.interventions.experiment import Outcome
from agreebase.analyses.studies import Study
from agreebase.database.sqltext import named_query
from agreebase.display import Block, displayed
from agreebase.warehouse import Warehouse

_SWAP_EFFECT = ["mean_effect", "effect_low", "effect_high"]
_EFFECT = ["n", "balanced_effect", "balanced_effect_low", "balanced_effect_high"]
_ACCURACY = ["balanced_difference", "balanced_low", "balanced_high"]
_N_HEADS_SHOWN = 10


@displayed
class Outcomes(dict[str, list[Outcome]]):
    """By experiment: what one call added to each study."""

    def __init__(self, database: Path, experiments: Iterable[str]) -> None:
        super().__init__({name: [] for name in experiments})
        self._database = database

    def summary(self) -> Iterator[Block]:
        """The counts, with the effects that the warehouse now holds and their caveats."""
        warehouse = Warehouse(self._database)
        for experiment, outcomes in self.items():
            for done in outcomes:
                yield f"{experiment}: {done.study}: {done.n_scores:,} new scores on {done.n_items:,} items"
                for reason, n in done.skipped.most_common():
                    yield f"  {n:,} skipped: {reason}"
                yield from (_effects(warehouse, experiment, done.study), "")
        if studies := [done.study for outcomes in self.values() for done in outcomes]:
            runs, datasets = [study.run for study in studies], [study.dataset for study in studies]
            yield from find_caveats(warehouse, runs, datasets, ["interventions", "suffix"])


def _effects(warehouse: Warehouse, experiment: str, study: Study) -> pl.DataFrame:
    if experiment == "words":
        rows = warehouse.query(named_query("word_effects", study.sql()))
        return rows.filter(grouped_by="role").select(pl.col("level").alias("hidden word"), *_EFFECT)
    if experiment in ("patch", "direction"):
        rows = warehouse.query(named_query("swap_effects", study.sql())).filter(
            experiment=experiment
        )
        if experiment == "direction":
            return rows.select(
                "donor_kind",
                "layer",
                "method",
                "n",
                "flips",
                "flips_low",
                "flips_high",
                *_SWAP_EFFECT,
            )
        rows = rows.filter(method="other_value").select(
            "donor_kind",
            pl.col("slot").alias("recovery at layer:"),
            "n",
            "layer",
            recovery=pl.format("{}%", (100 * pl.col("recovery")).round().cast(pl.Int64)),
        )
        return rows.sort("layer", maintain_order=True).pivot("layer", values="recovery")
    rows = warehouse.query(named_query("intervention_effects", study.sql())).filter(
        experiment=experiment
    )
    checks = ["probe_before", "probe_after"] * (experiment == "erase")
    singles = rows.filter(method="head").sort("balanced_effect").head(_N_HEADS_SHOWN)
    return pl.concat([singles, rows.filter(pl.col("method") != "head")]).select(
        "intervention", *_EFFECT, *_ACCURACY, *checks
    )
