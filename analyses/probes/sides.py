"""The two sides of a custom transfer: the words that fit a probe, and those that test it."""

import polars as pl

from agreebase.analyses.probes.cells import Cell, CellName
from agreebase.analyses.studies import Study, find_studies
from agreebase.derivations import lineage
from agreebase.errors import AgreebaseError
from agreebase.ingest.corpus.clusters import merged_frames
from agreebase.requests import ProbeRequest
from agreebase.warehouse import Warehouse

FITTED_SIDE = CellName()
TEST_SIDE = CellName(region="test side")


def studies_to_test(warehouse: Warehouse, study: Study, request: ProbeRequest) -> list[Study]:
    """Return the studies on which a study's probe is tested, each apart.

    Those of another dataset have the same run, and no other feature than this study's.

    Raises:
        AgreebaseError: If there are none. It says why.
    """
    candidates = [study]
    if request.test_dataset:
        candidates = find_studies(warehouse, study.run, request.test_dataset)
    alike = [other for other in candidates if other.feature == study.feature]
    alike = alike or [other for other in candidates if None in (other.feature, study.feature)]
    if not alike:
        raise AgreebaseError(
            f"{request.test_dataset} has no scored items of {study.feature} to test {study} on.",
            code="no-test-study",
        )
    if request.test_where in (None, request.where) and study in alike:
        alike.remove(study)
    if not alike:
        raise AgreebaseError(
            f"{study} is not tested on the words that it is fitted on: that is a plain probe.",
            code="same-words",
        )
    return alike


def joint_clusters(warehouse: Warehouse, dataset: str, other: str) -> dict[int, int]:
    """Return, for each cluster of two datasets, the lowest cluster that it is tied to.

    One sentence may be in a frame in one dataset, and alone in the other. So clusters that share a
    sentence are tied, whatever its case, spaces and punctuation. The sources of derived datasets
    count too, since their sentences stand behind the derived ones.
    """
    with warehouse.read() as connection:
        datasets = [*lineage(connection, dataset), *lineage(connection, other)]
    members = warehouse.query(
        r"""
        select distinct
            cluster_id as frame, regexp_replace(lower(text), '[\s\pZ\pP]', '', 'g') as sentence
        from items inner join (select sentence_id, text from sentences) using (sentence_id)
        where list_contains(?::varchar[], dataset)
        """,
        [datasets],
    )
    merged = merged_frames(members.with_columns(pl.col("sentence").rank("dense")))
    return dict(merged.select("frame", lowest=pl.col("frame").min().over("cluster_id")).rows())


def labels_in(words: pl.DataFrame) -> set[str]:
    """Return the labels of some rows of `study_words`, as their texts."""
    return set(words["label_text"].unique())


def paired_cells(fitted: pl.DataFrame, test: pl.DataFrame, clusters: dict[int, int]) -> list[Cell]:
    """Return the cells of both sides, with only the labels that both have, under the same numbers.

    Args:
        fitted: The rows of `study_words` that the probe is fitted on.
        test: Those that test it.
        clusters: The key that takes the place of a cluster's, if one does.
    """
    shared = sorted(labels_in(fitted) & labels_in(test))
    numbers = {text: number for number, text in enumerate(shared, 1)}
    text = pl.col("label_text").cast(pl.String)
    cells = []
    for name, words in {FITTED_SIDE: fitted, TEST_SIDE: test}.items():
        words = words.filter(text.is_in(shared)).with_columns(
            label=text.replace_strict(numbers, return_dtype=pl.Int32),
            cluster_id=pl.col("cluster_id").replace(clusters),
        )
        cells.append(Cell(name, words, is_transferred=True))
    return cells
