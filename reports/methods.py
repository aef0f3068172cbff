"""A paragraph for a paper's methods, made from what a warehouse has recorded of its own jobs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from importlib import metadata

import polars as pl

from agreebase.datasets import stored_designs
from agreebase.display import some_names
from agreebase.job_records import stored_jobs, stored_makings
from agreebase.public_paths import PublicPaths
from agreebase.reports.formats import in_words
from agreebase.requests import DeriveRequest, ProbeRequest, RegressRequest, Request
from agreebase.runs import Run, stored_runs
from agreebase.warehouse import Warehouse

_MOST_NAMED = 12
_MOST_RUNS_COUNTED = 4
_CHOSEN = "list_contains($runs::varchar[], run) and list_contains($datasets::varchar[], dataset)"
_PLLS = {
    "word-l2r": "sentences scored by pseudo-log-likelihood with a word's later pieces masked too",
    "original": "sentences scored by pseudo-log-likelihood with one piece masked at a time",
    "none": "no scores of whole sentences",
}
_PARTIAL_LOSSES = {
    "surprisal": ("Some words had no surprisal in", "sentence"),
    "activations": ("Some words had no vector in", "item"),
    "responses": ("Of what people responded to, we left out", "case"),
}
"""For the kinds of skip that do not leave out an item's score: how to tell of them, and in what."""
_SCORES = {
    "target": "the correct form of the target a higher probability than the wrong form",
    "sentence": "the whole grammatical sentence a higher score than the ungrammatical one",
}


def methods_paragraph(
    warehouse: Warehouse,
    runs: Sequence[str],
    datasets: Sequence[str],
    questions: Sequence[Request],
) -> str:
    """Return the materials, the models, what was left out, the analyses and the intervals.

    Args:
        warehouse: Where the results are.
        runs: The runs to describe.
        datasets: The datasets to describe.
        questions: The requests whose tables and figures were saved.
    """
    methods = _Methods(warehouse, runs, datasets)
    sentences = [
        f"We used agreebase {metadata.version('agreebase')}.",
        *methods.materials(),
        *methods.models(),
        *methods.scores(),
        *methods.exclusions(),
        *methods.analyses(),
        *methods.intervals(),
        *_tests(questions),
    ]
    return " ".join(sentences)


def _counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}" if n == 1 else f"{n:,} {noun}s"


def _listed(parts: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(parts))
    if len(distinct) > _MOST_NAMED:
        return some_names(distinct, _MOST_NAMED)
    return in_words(distinct)


class _Methods:
    """Each public method yields the sentences on one subject, or none."""

    def __init__(self, warehouse: Warehouse, runs: Sequence[str], datasets: Sequence[str]) -> None:
        self._warehouse = warehouse
        self._paths = PublicPaths(warehouse)
        self._runs = [run for run in stored_runs(warehouse).values() if run.run in runs]
        self._datasets = list(datasets)
        self._chosen = {"runs": list(runs), "datasets": self._datasets}

    def _rows(self, sql: str) -> pl.DataFrame:
        return self._warehouse.query(sql.format(chosen=_CHOSEN), self._chosen)

    def materials(self) -> Iterator[str]:
        rows = self._warehouse.query("datasets").filter(pl.col("dataset").is_in(self._datasets))
        parts = []
        for row in rows.to_dicts():
            kind = " ".join(filter(None, (row["phenomenon"], row["feature"], "item")))
            facts = [_counted(row["n_sentences"], "sentence")]
            if row["n_items"]:
                facts[0] = f"{_counted(row['n_items'], kind)} in {facts[0]}"
            if row["is_generated"]:
                facts.append("generated")
            parts.append(f"{row['dataset']} ({', '.join(facts)})")
        yield f"The materials were {_listed(parts)}."
        parsers = self._warehouse.query(
            "select parser, list(distinct dataset order by dataset) from files "
            "where parser is not null and list_contains(?, dataset) group by all order by all",
            [self._datasets],
        )
        for parser, datasets in parsers.rows():
            yield f"The spaCy pipeline {parser} parsed {_listed(datasets)}."
        derived = [
            f"{job.dataset} ({job.request.kind}, from {job.request.dataset})"
            for job in stored_makings(self._warehouse, self._datasets)
            if isinstance(job.request, DeriveRequest)
        ]
        if derived:
            yield f"The derived control sets were {_listed(derived)}."
        responses = self._warehouse.query(
            "select dataset, measure, count(*), count(distinct participant) from responses "
            "where list_contains(?, dataset) group by all order by all",
            [self._datasets],
        )
        for dataset, measure, n_rows, n_people in responses.rows():
            whose = f" from {_counted(n_people, 'participant')}" if n_people else ""
            yield f"People's responses to {dataset} ({measure}) were {n_rows:,} values{whose}."

    def models(self) -> Iterator[str]:
        by_settings: dict[str, dict[str | None, list[Run]]] = defaultdict(dict)
        for run in self._runs:
            by_settings[_settings(run)].setdefault(run.family, []).append(run)
        for settings, families in by_settings.items():
            yield f"We scored {_listed(map(self._family, families.values()))} {settings}."
        outdated = [run.run for run in self._runs if run.outdated]
        if outdated:
            yield f"{_listed(outdated)} followed an earlier release's rules, since corrected."

    def _family(self, runs: list[Run]) -> str:
        if len(runs) <= _MOST_RUNS_COUNTED:
            return in_words([self._model(run) for run in runs])
        steps = [run.step for run in runs if run.step is not None]
        span = f" (steps {min(steps):,} to {max(steps):,})" if steps else ""
        return f"{len(runs):,} runs of {runs[0].family}{span}"

    def _model(self, run: Run) -> str:
        facts = [f"commit {run.revision}" if run.revision else f"checksum {run.fingerprint[:12]}"]
        if run.adapter:
            facts.append(f"with the adapter {self._paths.in_text(run.adapter)}")
        if run.step is not None:
            facts.append(f"step {run.step:,}")
        name = self._paths.in_text(run.model)
        if run.run != name.rpartition("/")[2]:
            facts.append(f"called {run.run}")
        return f"{name} ({', '.join(facts)})"

    def scores(self) -> Iterator[str]:
        studies = self._rows("select score, run, dataset from agreebase_studies where {chosen}")
        for (score,), rows in studies.sort(pl.all()).group_by("score", maintain_order=True):
            scope = "An"
            if len(rows) < len(studies):
                scope = f"For {_listed(f'{run} on {name}' for _, run, name in rows.rows())}, an"
            yield f"{scope} item counted as right if the model gave {_SCORES[score]}."
        coverage = self._rows("from coverage where {chosen}")
        if coverage["n_with_surprisal"].sum():
            yield "A word's surprisal is the sum over its pieces, in bits."
        samples = coverage.filter(pl.col("n_scored") + pl.col("n_skipped") < pl.col("n_items"))
        parts = [
            f"{row['n_scored']:,} of the {row['n_items']:,} items of {row['dataset']} "
            f"with {row['run']}"
            for row in samples.to_dicts()
        ]
        if parts:
            yield f"Only some items were scored: {_listed(parts)}."
        masks = {name for names in coverage["conditions"].drop_nulls() for name in names.split(",")}
        if masks - {"none"}:
            yield (
                "Items were also scored with words hidden from attention, under the conditions "
                f"{_listed(sorted(masks - {'none'}))}."
            )

    def exclusions(self) -> Iterator[str]:
        skipped = self._rows(
            "select run, coalesce(experiment, condition) as stage, reason, sum(n)::bigint as n "
            "from skip_reasons "
            "where ({chosen}) or (run is null and list_contains($datasets, dataset)) "
            "group by all order by stage, n desc, reason, run"
        )
        no_margin = self._rows(
            "select run, why_no_margin as reason, count(*) as n from predictions "
            "where {chosen} and condition = 'none' and margin is null group by all order by all"
        )
        is_whole = pl.col("stage").is_null()
        of_runs = skipped.filter(is_whole & pl.col("run").is_not_null())
        of_files = skipped.filter(is_whole & pl.col("run").is_null())
        if len(of_files):
            yield f"In reading the files, we left out {self._by_reason(of_files, 'candidate')}."
        if len(of_runs):
            yield f"In scoring, we left out {self._by_reason(of_runs)}."
        if len(no_margin):
            yield f"For want of a fair score, we left out {self._by_reason(no_margin)}."
        if not len(of_runs) and not len(no_margin):
            yield "No item was left out in scoring."
        stages: dict[str, list[str]] = defaultdict(list)
        for (stage,), rows in skipped.filter(~is_whole).group_by("stage", maintain_order=True):
            if stage in _PARTIAL_LOSSES:
                lead, unit = _PARTIAL_LOSSES[stage]
                yield f"{lead} {self._by_reason(rows, unit)}."
            else:
                stages[self._by_reason(rows)].append(stage)
        for reasons, names in stages.items():
            yield f"For {in_words(names)} alone, we left out {reasons}."
        n_repeats = self._warehouse.query(
            "select count(*) from items where is_repeat and list_contains(?, dataset)",
            [self._datasets],
        ).item()
        if n_repeats:
            yield f"{_counted(n_repeats, 'item')} repeated an earlier one, and counted once."

    def _by_reason(self, rows: pl.DataFrame, unit: str = "item") -> str:
        parts = []
        for (reason,), of_reason in rows.group_by("reason", maintain_order=True):
            counts = dict(of_reason.select("run", "n").rows())
            if len(self._runs) == 1 or None in counts:
                amount = _counted(sum(counts.values()), unit)
            elif len(counts) <= _MOST_RUNS_COUNTED:
                amount = in_words([f"{_counted(n, unit)} for {run}" for run, n in counts.items()])
            else:
                amount = (
                    f"up to {_counted(max(counts.values()), unit)} in each of {len(counts):,} runs"
                )
            parts.append(f"{amount} ({self._paths.in_message(reason)})")
        return "; ".join(parts)

    def analyses(self) -> Iterator[str]:
        jobs = stored_jobs(self._warehouse, **self._chosen)
        probes = [job.request for job in jobs if isinstance(job.request, ProbeRequest)]
        if probes:
            layers = self._rows("select distinct layer from probe_analyses where {chosen}")["layer"]
            splits = {"sentence": "cluster", "word": "word"}
            yield (
                f"Logistic probes ({_listed(name for one in probes for name in one.analyses)}) "
                f"read the states at layer {_listed(map(str, sorted(layers.drop_nulls())))}, with "
                f"three splits by {_listed(splits[one.split] for one in probes)} and a control on "
                "shuffled labels. Their intervals are from a bootstrap over the test clusters."
            )
        experiments = self._rows(
            "select experiment, count(distinct item_id) from interventions where {chosen} "
            "group by all order by all"
        )
        if len(experiments):
            parts = [f"{name} (on {_counted(n, 'item')})" for name, n in experiments.rows()]
            yield f"The interventions were {_listed(parts)}."
        inspected = [job.request for job in jobs if job.request.command == "inspect"]
        if inspected:
            what = {"attention": "each head's attention", "lens": "the margin at each layer"}
            names = [name for one in inspected for name in one.arguments()["analyses"]]
            yield f"We also read {_listed(what.get(name, name) for name in names)}."
        if not all(job.is_finished for job in jobs):
            yield "Some of these jobs were stopped before their end."

    def intervals(self) -> Iterator[str]:
        designs = stored_designs(self._warehouse)
        frames = [
            f"the values of {design.within} in {dataset}"
            for dataset, design in designs.items()
            if dataset in self._datasets and design.within
        ]
        clusters = "the items that share a sentence, a frame or a pair of twins"
        if frames:
            clusters += f" (the frames are {_listed(frames)})"
        yield (
            f"Intervals are 95%, with a variance (CR2) that is robust to clusters: {clusters}. "
            "An accuracy has Wilson's interval at the effective sample size, and a mean or a "
            "difference has Student's."
        )


def _settings(run: Run) -> str:
    """Return how a run was scored, to follow its model's name."""
    precision = run.dtype if run.dtype == "float32" else f"{run.dtype} (close decisions in float32)"
    space = "a space before each text" if run.leading_space else "no leading space"
    if run.kind == "masked":
        read = "the whole sentence" if run.context == "sentence" else "the words before it"
        return (
            f"in {precision}, with {space}, with the target masked and {read} as context, and "
            f"with {_PLLS[run.pll or 'none']}"
        )
    start = "a start token" if run.start_token == "auto" else "no start token"
    end = "the probability that the word ends counted in, if the model has one"
    if run.word_end == "none":
        end = "no word-end term"
    return f"in {precision}, from left to right, with {start} and {space}, and with {end}"


def _tests(questions: Sequence[Request]) -> Iterator[str]:
    if any(question.command == "contrast" for question in questions):
        yield "The p-values of a design's effects are also given as adjusted by Holm's method."
    formulas = [one.formula for one in questions if isinstance(one, RegressRequest)]
    if formulas:
        yield f"With sum-coded factors, we fitted {_listed(formulas)}."
    filters = [where for one in questions if (where := one.arguments().get("where"))]
    if filters:
        yield f"Some tables keep only the rows where {'; or where '.join(dict.fromkeys(filters))}."
    withins = [one.arguments()["within"] for one in questions if "within" in one.arguments()]
    if withins:
        yield f"Some take as their clusters {_listed(name or 'the sentences' for name in withins)}."
