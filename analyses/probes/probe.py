"""`probe`: where the feature is encoded, from stored activations."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import polars as pl

from agreebase.analyses.advice import advise, ingest_layers
from agreebase.analyses.needs import StudyItems, check_regions
from agreebase.analyses.probes import cells, sides
from agreebase.analyses.probes.cells import Cell, CellName
from agreebase.analyses.probes.fitting import (
    Sample,
    Setting,
    fit_analyses,
    measure_transfers,
    sample_of,
)
from agreebase.analyses.probes.logistic import find_gpu
from agreebase.analyses.probes.needs import check_probe
from agreebase.analyses.probes.results import Analysis, stable_id, store_analysis
from agreebase.analyses.studies import Study, find_studies, word_limit
from agreebase.database.connections import quick_reads
from agreebase.diagnostics import Diagnostic, Option, Part
from agreebase.errors import AgreebaseError
from agreebase.job_records import JobRecord, finish_jobs
from agreebase.progress import IN_NOTEBOOKS, Progress
from agreebase.requests import DEFAULT_MAX_WORDS, USUAL_PROBES, Names, ProbeRequest, Split, as_names
from agreebase.runs import stored_runs
from agreebase.store.folder import run_lock
from agreebase.warehouse import Warehouse

if TYPE_CHECKING:
    import torch

_MOST_LABELS_NAMED = 10


def probe(
    warehouse: Warehouse,
    analyses: str | Sequence[str] = USUAL_PROBES,
    *,
    runs: Names = None,
    datasets: Names = None,
    split: Split = "sentence",
    layer: int | None = None,
    patterns: str | Sequence[str] = (),
    where: str | None = None,
    label: str | None = None,
    test_where: str | None = None,
    test_dataset: str | None = None,
    max_words: int = DEFAULT_MAX_WORDS,
    device: str = "auto",
    progress: Progress = IN_NOTEBOOKS,
) -> pl.DataFrame:
    """Fit and store the probes that are missing or stale, for each study.

        probe(warehouse, "regions")
        probe(warehouse, "custom", where="upos = 'NOUN'", label="gender")
        probe(warehouse, "custom", where="role = 'controller'", test_where="role = 'target'")

    Args:
        warehouse: It must hold activations, which `ingest` stores.
        analyses: Any of these. "regions" probes each part of speech in each region, "patterns"
            each slot of a pattern, and "layers" the regions and the slots at every stored layer.
            "patterns" also tests each slot's probe at the other slots.
            "sparse" finds how few dimensions suffice. "custom" probes words of your choice, and is
            fitted again each time, since its SQL may read something that has changed.
        runs: The runs to probe. By default, all.
        datasets: The datasets to probe. By default, all.
        split: "sentence" tests on clusters of sentences that the probe never saw. "word" splits
            the words themselves, which lets a probe gain by knowing a sentence.
        layer: The layer to probe, where 0 is the embeddings. By default, the last that is stored.
        patterns: The parts of speech from controller to target, such as "NOUN ADP NOUN VERB". By
            default, the paper's two for its phenomenon, and else the study's commonest.
        where: For "custom", SQL over `item_tokens` and `items` that chooses the words. By default,
            all are chosen.
        label: For "custom", SQL over the same that gives each word's class. By default, `value`.
        test_where: For "custom", SQL that chooses other words to test the probe on. No cluster is
            on both sides. The named query `transfer_custom` has the figures.
        test_dataset: For "custom", another dataset to test the probe on: its words that meet
            `test_where`, or else `where`.
        max_words: A larger cell is sampled down to this many words, in whole sentences. Give the
            same limit to every model that you compare.
        device: "auto" (CUDA if there is one), "cpu", "cuda" or "cuda:N".
        progress: Hears notes and counts.

    Returns:
        These analyses' rows of `probe_analyses`, whether they were fitted now or earlier. The view
        `probe_scores` and named queries such as `table1` have their figures.

    Raises:
        AgreebaseError: If an option is wrong, or no chosen study has the layer stored.
    """
    request = ProbeRequest(
        analyses=as_names(analyses),
        runs=as_names(runs),
        datasets=as_names(datasets),
        split=split,
        layer=layer,
        patterns=tuple(map(cells.normal_pattern, as_names(patterns))),
        where=where or None,
        label=label or None,
        test_where=test_where or None,
        test_dataset=test_dataset or None,
        max_words=max_words,
        device=device,
    )
    if request.is_transfer and split == "word":
        raise AgreebaseError(
            "A transfer keeps each cluster on one side, and so cannot take ",
            Option("split", "word"),
            ".",
            code="bad-transfer",
        )
    if "custom" in request.analyses:
        request = replace(request, where=where or "true", label=label or "value")
    with quick_reads():
        analysis_ids = _probe_studies(warehouse, request, progress)
        return warehouse.query(
            "select * from agreebase_probe_analyses where list_contains(?::bigint[], analysis_id)",
            [analysis_ids],
        )


def _probe_studies(warehouse: Warehouse, request: ProbeRequest, progress: Progress) -> list[int]:
    """Carry out a request, and return the ids of its analyses."""
    gpu = find_gpu(request.device, progress.note)
    studies = find_studies(warehouse, request.runs, request.datasets)
    if request.test_dataset:
        warehouse.names("dataset", request.test_dataset)
    analysis_ids = []
    refusals = []
    for study in studies:
        warehouse.prepare_to_write()
        with warehouse.store.lock(run_lock(study.run), progress):
            items = StudyItems(warehouse, stored_runs(warehouse)[study.run], study)
            coverage = study.layer_coverage(warehouse)
            if coverage and request.layer in (None, *coverage):
                prober = _StudyProber(items, request, coverage, progress)
                if obstacle := prober.find_test_studies():
                    refusals.append(obstacle)
                else:
                    analysis_ids += prober.fit(gpu)
            else:
                refusals.append(_no_activations(items, request))
    finish_jobs(warehouse, [_job_of(request, study) for study in studies], progress)
    if len(refusals) == len(studies):
        raise AgreebaseError.of(refusals[0])
    for refusal in refusals:
        progress.note(refusal)
    return analysis_ids


def _job_of(request: ProbeRequest, study: Study) -> JobRecord:
    narrowed = replace(request, runs=(study.run,), datasets=(study.dataset,), device="auto")
    return JobRecord(study.run, study.dataset, narrowed)


def _no_activations(items: StudyItems, request: ProbeRequest) -> Diagnostic:
    """Say that a study lacks the layer, and how to store it if that would help."""
    run = items.run
    layer = request.layer
    lacking = "activations" if layer is None else f"layer {layer}"
    lack = f"{items.study} has no {lacking} stored."
    if layer is not None and not 0 <= layer <= run.n_layers:
        return Diagnostic(
            f"{lack} Its model has the layers 0 (the embeddings) to {run.n_layers}.",
            code="unknown-layer",
        )
    checks = [check_probe(items, analysis, request.patterns) for analysis in request.analyses]
    obstacles = [obstacle for obstacle in checks if obstacle]
    if obstacles and len(obstacles) == len(checks):
        return Diagnostic(
            f"{lack} Only words chosen with ",
            Option("where"),
            " could be probed or erased. ",
            obstacles[0],
            code="nothing-to-probe",
        )
    storing = ingest_layers([] if layer is None else [layer])
    remedy = advise("To store the vectors", run, items.study.dataset, storing)
    return Diagnostic(lack, code="no-activations", remedy=remedy)


class _StudyProber:
    """Plans the analyses of one study, and fits those that are not up to date.

    Args:
        items: The study's items.
        request: What was asked for.
        coverage: For each stored layer, how many of the study's sentences it has.
        progress: Hears notes and counts.
    """

    def __init__(
        self, items: StudyItems, request: ProbeRequest, coverage: dict[int, int], progress: Progress
    ) -> None:
        self._items = items
        self._warehouse = items.warehouse
        self._study = items.study
        self._request = request
        self._coverage = coverage
        self._progress = progress
        self._fullest_layers = self._study.fullest_layers(self._warehouse)
        self._main_layer = self._fullest_layers[-1] if request.layer is None else request.layer
        self._n_items = self._study.n_scored(self._warehouse)
        self._checksums = self._checksums_of(self._study)
        self._test_studies: list[Study] = []

    def _checksums_of(self, study: Study) -> dict[int, str]:
        """Return the checksum of each stored layer of a study."""
        sql = f"select layer, checksum from agreebase_probe_checksums where {study.sql()}"
        return dict(self._warehouse.query(sql).rows())

    def find_test_studies(self) -> Diagnostic | None:
        """Find the studies that a transfer is tested on, or return why there is none to test on."""
        if not self._request.is_transfer:
            return None
        try:
            self._test_studies = sides.studies_to_test(self._warehouse, self._study, self._request)
        except AgreebaseError as error:
            refusal = error.diagnostic
            return Diagnostic(refusal.message, code=refusal.code, remedy=refusal.remedy)
        for study in self._test_studies:
            if self._main_layer not in study.layer_coverage(self._warehouse):
                items = StudyItems(self._warehouse, self._items.run, study)
                return _no_activations(items, replace(self._request, layer=self._main_layer))
        return None

    def fit(self, gpu: "torch.device | None") -> list[int]:
        """Fit what is missing or stale, and return the ids of all the planned analyses.

        Each analysis is stored as soon as it is whole, while the workers go on with the next.
        """
        warehouse = self._warehouse
        self._note_partial_layers(self._study, self._coverage)
        for study in self._test_studies:
            if study != self._study:
                self._note_partial_layers(study, study.layer_coverage(warehouse))
        stored = warehouse.query("select analysis_id, inputs, max_words from probe_analyses")
        analysis_ids = []
        samples: dict[Analysis, list[Sample]] = {}
        for analysis, its_cells in self._plan():
            analysis_ids.append(analysis.analysis_id)
            if not self._reuse(stored, analysis, its_cells):
                samples[analysis] = [sample_of(cell, analysis) for cell in its_cells]

        paths: set[str] = set()
        for of_analysis in samples.values():
            for sample in of_analysis:
                paths.update(sample.cell.words["path"].unique())
        warehouse.verify(paths)

        setting = Setting(warehouse.store, self._items.run.width, self._request.split, gpu)
        job = _job_of(self._request, self._study)
        for analysis, probes, steps in fit_analyses(samples, setting, self._progress):
            transfers = measure_transfers(analysis, samples[analysis], probes, setting)
            store_analysis(warehouse, analysis, probes, steps, transfers, job, self._progress)
        return analysis_ids

    def _note(self, *parts: Part, code: str, study: Study | None = None) -> None:
        self._progress.note(Diagnostic(*parts, code=code, about=(study or self._study).subject))

    def _note_partial_layers(self, study: Study, coverage: dict[int, int]) -> None:
        n_sentences = self._warehouse.query(
            f"select count(distinct sentence_id) from predictions where {study.sql()}"
        ).item()
        for layer, n_stored in coverage.items():
            is_wanted = layer == self._main_layer or "layers" in self._request.analyses
            if is_wanted and n_stored < n_sentences:
                is_probed = layer == self._main_layer or layer in self._fullest_layers
                self._note(
                    f"layer {layer} is stored for {n_stored:,} of {n_sentences:,} sentences; ",
                    "the others are left out." if is_probed else "it is left out.",
                    code="partial-layer",
                    study=study,
                )

    def _plan(self) -> Iterator[tuple[Analysis, list[Cell]]]:
        """Yield each analysis that was asked for, with its cells."""
        request = self._request
        if request.where and request.label:
            for study in self._test_studies:
                yield self._plan_transfer(request.where, request.label, study)
            if not request.is_transfer:
                yield self._plan_custom(request.where, request.label)
        if not set(request.analyses) - {"custom"}:
            return
        # With any other obstacle the cells are still stored, each with the status that says why.
        if obstacle := check_regions(self._items):
            self._note("not probed. ", obstacle, code="not-probed")
            return
        words = cells.study_words(self._warehouse, self._study)
        patterns = as_names(request.patterns or cells.default_patterns(self._study, words))
        if "patterns" in request.analyses and not patterns:
            obstacle = check_probe(self._items, "patterns")
            self._note("no slots are probed. ", obstacle or "", code="no-slots")
        layers = [self._main_layer]
        if "layers" in request.analyses:
            layers += [layer for layer in self._fullest_layers if layer != self._main_layer]
        for layer in layers:
            yield from self._plan_layer(
                layer, self._with_vectors(words, self._study, layer), patterns
            )

    def _chosen_words(self, study: Study, where: str, label: str) -> pl.DataFrame:
        words = cells.study_words(self._warehouse, study, where, label)
        words = self._with_vectors(words, study, self._main_layer)
        if words.is_empty():
            self._note(
                f"no word meets `{where}` and has a `{label}`.", code="no-words", study=study
            )
        return words

    def _plan_transfer(self, where: str, label: str, tested: Study) -> tuple[Analysis, list[Cell]]:
        test_where = self._request.test_where or where
        fitted_words = self._chosen_words(self._study, where, label)
        test_words = self._chosen_words(tested, test_where, label)
        unshared = sorted(sides.labels_in(fitted_words) ^ sides.labels_in(test_words))
        if unshared and len(fitted_words) and len(test_words):
            self._note(
                "words are left out whose label is on one side only: ",
                ", ".join(unshared[:_MOST_LABELS_NAMED]),
                " and others." if len(unshared) > _MOST_LABELS_NAMED else ".",
                code="unshared-labels",
            )
        clusters = {}
        if tested.dataset != self._study.dataset:
            clusters = sides.joint_clusters(self._warehouse, self._study.dataset, tested.dataset)
        analysis = self._analysis(
            "transfer",
            self._main_layer,
            predicate=where,
            label=label,
            test_dataset=tested.dataset,
            test_phenomenon=tested.phenomenon,
            test_feature=tested.feature,
            test_predicate=test_where,
        )
        analysis = analysis._replace(test_inputs=self._checksums_of(tested)[self._main_layer])
        return analysis, sides.paired_cells(fitted_words, test_words, clusters)

    def _plan_custom(self, where: str, label: str) -> tuple[Analysis, list[Cell]]:
        words = self._chosen_words(self._study, where, label)
        analysis = self._analysis("custom", self._main_layer, predicate=where, label=label)
        return analysis, [Cell(CellName(), words)]

    def _plan_layer(
        self, layer: int, words: pl.DataFrame, patterns: Sequence[str]
    ) -> Iterator[tuple[Analysis, list[Cell]]]:
        asked = self._request.analyses
        is_main = layer == self._main_layer
        if "regions" in asked and is_main:
            yield self._analysis("regions", layer), cells.by_region_and_upos(words)
        if "patterns" in asked and is_main:
            # A split by word would test a slot's probe on sentences that it was fitted on.
            has_matrix = self._request.split == "sentence"
            for pattern in patterns:
                slots = cells.by_slot(self._study, words, pattern, has_matrix=has_matrix)
                yield self._analysis("patterns", layer, pattern=pattern), slots
        if "layers" in asked and layer in self._fullest_layers:
            yield self._analysis("layers", layer), cells.by_region(words)
            for pattern in patterns:
                slots = cells.by_slot(self._study, words, pattern)
                yield self._analysis("layers", layer, pattern=pattern), slots
        if "sparse" in asked and is_main:
            yield self._analysis("sparse", layer), cells.by_region(words, ["context"])

    def _with_vectors(self, words: pl.DataFrame, study: Study, layer: int) -> pl.DataFrame:
        """Keep the words that have a vector at this layer, and add its `path` and `row_index`."""
        files = self._warehouse.query(
            "select shard_id, path from activation_files where run = ? and layer = ?",
            [study.run, layer],
        )
        rows = self._warehouse.query(
            "select activation_rows.* from activation_rows "
            "inner join activation_files using (shard_id) inner join sentences using (sentence_id) "
            "where run = ? and layer = ? and dataset = ?",
            [study.run, layer, study.dataset],
        )
        rows = rows.join(files.cast({"path": pl.Categorical}), on="shard_id")
        key = self._items.run.vector_key
        return words.join(rows.select(*key, "path", "row_index"), on=key, maintain_order="left")

    def _analysis(self, name: str, layer: int, **options: str | None) -> Analysis:
        """Describe an analysis. `options` are the fields that say which words it has."""
        identity = {
            **self._study._asdict(),
            "analysis": name,
            "split": self._request.split,
            "layer": layer,
            **options,
        }
        return Analysis(
            analysis_id=stable_id(identity),
            n_items=self._n_items,
            max_words=word_limit(name, self._request.max_words),
            inputs=self._checksums[layer],
            **identity,
        )

    def _reuse(self, stored: pl.DataFrame, analysis: Analysis, its_cells: list[Cell]) -> bool:
        """Keep the stored fit of an analysis if that was of the same words, and say if it was."""
        if analysis.analysis in ("custom", "transfer"):
            return False  # Its SQL may read a table or a file that no checksum covers.
        current = stored.filter(analysis_id=analysis.analysis_id, inputs=analysis.inputs)
        if current.is_empty():
            return False
        stored_limit = current["max_words"].item()
        if stored_limit == analysis.max_words:
            return True
        # Two limits give the same words if no cell is larger than either.
        if any(len(cell.words) > min(stored_limit, analysis.max_words) for cell in its_cells):
            return False
        with self._warehouse.write(self._progress) as connection:
            connection.execute(
                "update probe_analyses set max_words = ? where analysis_id = ?",
                [analysis.max_words, analysis.analysis_id],
            )
        return True
