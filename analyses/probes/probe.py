"""`probe`: where the feature is encoded, from stored activations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl

from agreebase.analyses.advice import advise, ingest_layers
from agreebase.analyses.obstacles import Obstacles
from agreebase.analyses.probes import cells
from agreebase.analyses.probes.cells import Cell
from agreebase.analyses.probes.fitting import Sample, Setting, fit_samples
from agreebase.analyses.probes.gpu import find_gpu
from agreebase.analyses.probes.records import Analysis, CellName
from agreebase.analyses.probes.results import stable_id, store_analysis
from agreebase.analyses.probes.sampling import Split
from agreebase.analyses.studies import Names, Study, find_studies
from agreebase.analyses.word_limits import word_limit
from agreebase.database.connections import quick_reads
from agreebase.diagnostics import Message
from agreebase.errors import AgreebaseError
from agreebase.job_records import JobRecord, finish_jobs
from agreebase.progress import IN_NOTEBOOKS, Progress
from agreebase.requests import DEFAULT_MAX_WORDS, ProbeRequest
from agreebase.runs import stored_runs
from agreebase.store.locks import run_lock
from agreebase.warehouse import Warehouse

if TYPE_CHECKING:
    import torch

ANALYSES = ("regions", "patterns", "layers", "sparse")


@dataclass(frozen=True)
class _Request:
    analyses: Sequence[str]
    split: Split
    layer: int | None
    patterns: Sequence[str]
    where: str
    label: str
    max_words: int
    gpu: "torch.device | None"

    def command(self, study: Study) -> JobRecord:
        is_custom = "custom" in self.analyses
        request = ProbeRequest(
            analyses=tuple(self.analyses),
            split=self.split,
            layer=self.layer,
            patterns=tuple(self.patterns),
            max_words=self.max_words,
            where=self.where if is_custom else None,
            label=self.label if is_custom else None,
            runs=(study.run,),
            datasets=(study.dataset,),
        )
        return JobRecord(study.run, study.dataset, request)


@quick_reads()
def probe(
    warehouse: Warehouse,
    analyses: str | Sequence[str] = ANALYSES,
    *,
    runs: Names = None,
    datasets: Names = None,
    split: Split = "sentence",
    layer: int | None = None,
    patterns: Sequence[str] = (),
    where: str | None = None,
    label: str | None = None,
    max_words: int = DEFAULT_MAX_WORDS,
    device: str = "auto",
    progress: Progress = IN_NOTEBOOKS,
) -> pl.DataFrame:
    """Fit and store the probes that are missing or stale. Returns these analyses' rows of `probe_analyses`.

    `layer` is by default the last stored. `patterns` are tags from controller to target. The analysis "custom"
    probes the words for which `where` is true for `label`; both are SQL over `item_tokens` and `items`.
    `device` is "auto" (CUDA if there is one), "cpu", "cuda" or "cuda:N".
    """
    analyses = [analyses] if isinstance(analyses, str) else list(dict.fromkeys(analyses))
    ProbeRequest(
        analyses=tuple(analyses),
        split=split,
        layer=layer,
        where=where,
        label=label,
        max_words=max_words,
    )
    wanted = [
        cells.normal_pattern(pattern)
        for pattern in ([patterns] if isinstance(patterns, str) else patterns)
    ]
    gpu = find_gpu(device, progress.note)
    request = _Request(
        analyses, split, layer, wanted, where or "true", label or "value", max_words, gpu
    )
    done: list[int] = []
    studies, unprobed = find_studies(warehouse, runs, datasets), []
    for study in studies:
        with warehouse.store.lock(run_lock(study.run), progress):
            coverage = study.layer_coverage(warehouse)
            if coverage and layer in (None, *coverage):
                done += _Prober(warehouse, study, request, progress).run(coverage)
            else:
                unprobed.append(_no_activations(warehouse, study, request))
    finish_jobs(warehouse, map(request.command, studies), progress)
    if len(unprobed) == len(studies):
        raise AgreebaseError(unprobed[0])
    for message in unprobed:
        progress.note(message)
    return warehouse.query(
        "select * from agreebase_probe_analyses where list_contains(?::bigint[], analysis_id)",
        [done],
    )


def _no_activations(warehouse: Warehouse, study: Study, request: _Request) -> str:
    run, layer = stored_runs(warehouse)[study.run], request.layer
    lack = f"{study} has {'no activations' if layer is None else f'no layer {layer}'} stored."
    if layer is not None and not 0 <= layer <= run.n_layers:
        return f"{lack} Its model has the layers 0 (the embeddings) to {run.n_layers}."
    obstacles = Obstacles(warehouse, run, study)
    reasons = [None if name == "custom" else obstacles.to_probe(name) for name in request.analyses]
    if reasons and all(reasons) and not request.patterns:
        return f"{lack} Only words chosen with --where could be probed or erased. {reasons[0]}"
    words = ingest_layers([] if layer is None else [layer])
    return Message(f"{lack} ", advise("To store the vectors", run, study.dataset, words))


class _Prober:
    def __init__(
        self, warehouse: Warehouse, study: Study, request: _Request, progress: Progress
    ) -> None:
        self._warehouse, self._study, self._request, self._progress = (
            warehouse,
            study,
            request,
            progress,
        )
        run = stored_runs(warehouse)[study.run]
        self._setting = Setting(warehouse.store, run.width, request.split, request.gpu)
        self._obstacles = Obstacles(warehouse, run, study)
        self._n_items = study.n_scored(warehouse)
        self._stored = warehouse.query("select analysis_id, max_words, inputs from probe_analyses")
        checksums = warehouse.query(
            f"select layer, checksum from agreebase_probe_checksums where {study.sql()}",
        )
        self._checksums = dict(checksums.rows())
        self._vector_key = run.vector_key

    def run(self, coverage: dict[int, int]) -> list[int]:
        """Each analysis is stored as soon as it is whole, while the workers go on with the next."""
        ids, missing = [], []
        for analysis, own in self._analyses(coverage):
            ids.append(analysis.analysis_id)
            if not self._is_stored(analysis, own):
                missing.append(Sample.of(analysis, own))
        self._warehouse.verify({path for sample in missing for path in sample.paths()})
        for analysis, probes, steps in fit_samples(missing, self._setting, self._progress):
            store_analysis(
                self._warehouse,
                analysis,
                probes,
                steps,
                self._request.command(self._study),
                self._progress,
            )
        return ids

    def _analyses(self, coverage: dict[int, int]) -> Iterator[tuple[Analysis, list[Cell]]]:
        request, study = self._request, self._study
        layers = study.fullest_layers(self._warehouse)
        main = layers[-1] if request.layer is None else request.layer
        n_sentences = self._warehouse.query(
            f"select count(distinct sentence_id) from predictions where {study.sql()}"
        ).item()
        for layer, n in coverage.items():
            if n < n_sentences and (layer == main or "layers" in request.analyses):
                fate = "the others are left out" if layer in (main, *layers) else "it is left out"
                self._progress.note(
                    f"{study}: layer {layer} is stored for {n:,} of {n_sentences:,} sentences; {fate}."
                )
        if "custom" in request.analyses:
            words = self._located(
                cells.study_words(self._warehouse, study, request.where, request.label), main
            )
            if words.is_empty():
                self._progress.note(
                    f"{study}: no word meets `{request.where}` and has a `{request.label}`."
                )
            yield self._named(
                "custom",
                main,
                [Cell(CellName(), words)],
                predicate=request.where,
                label=request.label,
            )
        if not (asked := set(request.analyses) - {"custom"}):
            return
        everywhere = cells.study_words(self._warehouse, study)
        if everywhere.filter(region="context").is_empty():
            self._progress.note(f"{study}: not probed. {self._obstacles.to_regions()}")
            return
        patterns = request.patterns or cells.default_patterns(study, everywhere)
        if "patterns" in asked and not patterns:
            self._progress.note(
                f"{study}: no slots are probed. {self._obstacles.to_probe('patterns')}"
            )
        for layer in dict.fromkeys([main, *layers]) if "layers" in asked else [main]:
            words = self._located(everywhere, layer)
            for analysis in (
                name
                for name in ANALYSES
                if name in asked and layer in (layers if name == "layers" else [main])
            ):
                if analysis == "regions":
                    yield self._named(analysis, layer, cells.by_region_and_upos(words))
                elif analysis != "patterns":
                    regions = ["context"] if analysis == "sparse" else cells.REGIONS
                    yield self._named(analysis, layer, cells.by_region(words, regions))
                for pattern in (
                    dict.fromkeys(patterns) if analysis in ("patterns", "layers") else ()
                ):
                    yield self._named(
                        analysis, layer, cells.by_slot(study, words, pattern), pattern=pattern
                    )

    def _located(self, words: pl.DataFrame, layer: int) -> pl.DataFrame:
        """The words that have a vector at this layer, and where it is."""
        run = self._study.run
        files = self._warehouse.query(
            "select shard_id, path from activation_files where run = ? and layer = ?", [run, layer]
        )
        rows = self._warehouse.query(
            "select activation_rows.* from activation_rows inner join activation_files using (shard_id) "
            "inner join sentences using (sentence_id) where run = ? and layer = ? and dataset = ?",
            [run, layer, self._study.dataset],
        ).join(files.cast({"path": pl.Categorical}), on="shard_id")
        key = self._vector_key
        return words.join(rows.select(*key, "path", "row_index"), on=key, maintain_order="left")

    def _named(
        self, name: str, layer: int, own: list[Cell], **names: str
    ) -> tuple[Analysis, list[Cell]]:
        max_words, split = word_limit(name, self._request.max_words), self._request.split
        analysis_id = stable_id(
            self._study._asdict() | {"analysis": name, "split": split, "layer": layer, **names}
        )
        inputs = self._checksums[layer]
        return Analysis(
            analysis_id, *self._study, name, split, layer, self._n_items, max_words, inputs, **names
        ), own

    def _is_stored(self, analysis: Analysis, own: list[Cell]) -> bool:
        """Whether it has been fitted on these words. A custom probe's SQL may read a file, so that cannot be known."""
        stored = self._stored.filter(analysis_id=analysis.analysis_id, inputs=analysis.inputs)
        if stored.is_empty() or analysis.analysis == "custom":
            return False
        limit = stored["max_words"].item()
        if limit == analysis.max_words:
            return True
        # Two limits give the same words if no cell is larger than either.
        if any(len(cell.words) > min(limit, analysis.max_words) for cell in own):
            return False
        with self._warehouse.write(self._progress) as connection:
            connection.execute(
                "update probe_analyses set max_words = ? where analysis_id = ?",
                [analysis.max_words, analysis.analysis_id],
            )
        return True
