"""`intervene`: experiments that go past the paper's four masks."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agreebase.analyses.caveats import brief_caveats
from agreebase.analyses.interventions.experiment import Experiment
from agreebase.analyses.interventions.registry import experiment_for
from agreebase.analyses.interventions.scoring import InterventionScorer, Outcome
from agreebase.analyses.needs import StudyItems, check_targets
from agreebase.analyses.run_by_run import studies_by_run, tell_refusals
from agreebase.analyses.studies import Study
from agreebase.conditions import check_predicate
from agreebase.database.connections import quick_reads
from agreebase.diagnostics import Diagnostic
from agreebase.display import Block, displayed
from agreebase.errors import AgreebaseError
from agreebase.ingest.jobs.coordinator import open_run
from agreebase.ingest.jobs.identity import runs_of_loaded
from agreebase.ingest.jobs.workers import Hardware
from agreebase.ingest.models.files import ModelFiles
from agreebase.ingest.models.spec import ModelSpec
from agreebase.job_records import JobRecord, finish_jobs
from agreebase.progress import IN_NOTEBOOKS, Progress
from agreebase.requests import Component, InterveneRequest, Names, as_names, as_units
from agreebase.runs import Run
from agreebase.warehouse import Warehouse

if TYPE_CHECKING:
    from torch.nn import Module


@displayed
class Outcomes(dict[str, list[Outcome]]):
    """The result of `intervene`: by experiment, what it added to each study."""

    def __init__(self, database: Path, request: InterveneRequest) -> None:
        super().__init__({name: [] for name in request.experiments})
        self._request = request
        self._database = database

    def summary(self) -> Iterator[Block]:
        """Yield the counts, with the effects that the warehouse now holds and their caveats."""
        warehouse = Warehouse(self._database)
        studies = []
        for name, outcomes in self.items():
            for outcome in outcomes:
                counts = f"{outcome.n_scores:,} new scores on {outcome.n_items:,} items"
                yield f"{name}: {outcome.study}: {counts}"
                for reason, n_skipped in outcome.skipped.most_common():
                    yield f"  {n_skipped:,} skipped: {reason}"
                kind = experiment_for(name, self._request)
                yield from kind.tables(warehouse, outcome.study, self._request)
                yield ""
                studies.append(outcome.study)
        if studies:
            runs = [study.run for study in studies]
            datasets = [study.dataset for study in studies]
            yield from brief_caveats(warehouse, runs, datasets, ["interventions", "suffix"])


def intervene(
    warehouse: Warehouse,
    experiments: str | Sequence[str],
    *,
    runs: Names = None,
    datasets: Names = None,
    limit: int | None = None,
    conditions: str | Sequence[str] = (),
    window: int | None = None,
    top: int | None = None,
    layer: int | None = None,
    where: str | None = None,
    component: Component = "residual",
    units: int | str | Iterable[int] = (),
    model: "Module | None" = None,
    tokenizer: Any = None,
    vocabulary: Any = None,
    trust_remote_code: bool = False,
    device: str = "auto",
    max_memory: int | str | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    shard_size: int | None = None,
    progress: Progress = IN_NOTEBOOKS,
) -> Outcomes:
    """Run experiments on a seeded sample of each study's items, and store what is missing.

        intervene(warehouse, ["words", "layers"], limit=200)
        intervene(warehouse, "erase", where="role = 'controller'", layer=2)
        intervene(warehouse, "patch", component="neuron")

    Args:
        warehouse: It must hold scores, which `ingest` stores.
        experiments: Any of these. "words" hides each word in turn. "layers" and "heads" apply a
            mask in some blocks, or in one head, at a time. "erase" removes the feature from some
            words' states. "patch" gives a word the state that it has in another item, and
            "direction" does so along one fitted direction alone.
        runs: The runs to change. By default, all; or with `model`, those of its weights.
        datasets: The datasets to score. By default, all.
        limit: The size of each study's sample. By default it is 100 for "heads", 200 for "patch",
            1,000 for "direction", and else all the items.
        conditions: For "layers" and "heads", the masks. By default, those that suit the study.
        window: For "layers", how many blocks are masked at once. By default, a sixth of them.
        top: For "heads", how many of the most harmful are masked together. By default, five.
        layer: For "erase", "patch" and "direction", the layer to change, where 0 is the
            embeddings. By default "erase" takes the middle one of those that are stored,
            "direction" the model's middle one, and "patch" each in turn.
        where: For the same three, SQL over `item_tokens` that chooses the words to change. By
            default "patch" takes each word in turn, and the others take the context and the
            controller's group.
        component: For "patch", what is replaced: a word's whole state ("residual"); or within a
            block, the output of its "attention", of its "mlp" or of each "head", the MLP's hidden
            neurons ("neuron"), or the dimensions of its output ("mlp-dimension"). These are
            patched at each role in turn, unless `where` is given, and `layer` is then a block,
            from 1. The last three are ranked by attribution, and the top ones patched together.
        units: With such a component and a `layer`, the units to patch, each alone. Heads count
            from 1, and neurons and dimensions from 0.
        model: The loaded model that `ingest` was given, for a run that has no files.
        tokenizer: The model's tokenizer. By default, the one that its run keeps.
        vocabulary: The model's words. By default, those that its run keeps.
        trust_remote_code: Whether code that comes with a model may be run.
        device: "auto", "cpu", "mps", "cuda" or "cuda:N".
        max_memory: The most of each GPU's memory that the weights may take, as for `ingest`.
        workers: How many processes score at once, as for `ingest`.
        cluster: The address of a Ray cluster to score on, as for `ingest`.
        shard_size: How many items a worker is given at once, as for `ingest`.
        progress: Hears notes and counts.

    Returns:
        By experiment, the counts of what was added to each study. The scores are in the view
        `interventions`, and a notebook shows their effects.

    Raises:
        AgreebaseError: If an option is wrong, a model cannot take an experiment's masks, or an
            experiment refuses a study and can be run on no other.
    """
    request = InterveneRequest(
        experiments=as_names(experiments),
        runs=as_names(runs),
        datasets=as_names(datasets),
        limit=limit,
        conditions=as_names(conditions),
        window=window,
        top=top,
        layer=layer,
        where=where,
        component=component,
        units=as_units(units),
        trust_remote_code=trust_remote_code,
        device=device,
        max_memory=max_memory,
        workers=workers,
        cluster=cluster,
        shard_size=shard_size,
    )
    with quick_reads():
        if where:
            check_predicate(warehouse, where)
        loaded = {}
        if model is not None:
            names = warehouse.names("run", request.runs)
            loaded = runs_of_loaded(warehouse, names, model, tokenizer, vocabulary)
        return _Runner(warehouse, request, progress).run(loaded)


class _Runner:
    """Takes each study through each experiment of a request, loading each run's model once."""

    def __init__(self, warehouse: Warehouse, request: InterveneRequest, progress: Progress) -> None:
        self._warehouse = warehouse
        self._request = request
        self._progress = progress
        self._outcomes = Outcomes(warehouse.path, request)
        self._refusals: dict[str, list[Diagnostic]] = {name: [] for name in request.experiments}

    def run(self, loaded: dict[str, ModelFiles]) -> Outcomes:
        """Carry out the request. `loaded` has, by run, the models that were given as objects."""
        for run, files, studies in studies_by_run(self._warehouse, self._request, loaded):
            self._run_studies(run, files, studies)
        tell_refusals(self._refusals, self._outcomes, self._progress)
        return self._outcomes

    def _run_studies(self, run: Run, files: ModelFiles, studies: list[Study]) -> None:
        warehouse = self._warehouse
        plans = []
        for name, study in itertools.product(self._request.experiments, studies):
            kind = experiment_for(name, self._request)
            recorded = kind.narrowed(self._request, study)
            settled = kind.prepare(warehouse, study, recorded, self._progress)
            plans.append((kind, study, recorded, settled))

        spec = ModelSpec(run.model)
        hardware = Hardware.of(self._request)
        with open_run(warehouse, run.run, files, spec, hardware, self._progress) as coordinator:
            items = {study: StudyItems(warehouse, coordinator.run, study) for study in studies}
            jobs = []
            for kind, study, recorded, settled in plans:
                jobs.append(JobRecord(study.run, study.dataset, recorded))
                experiment = kind(items[study], settled)
                if self._admit(experiment):
                    scorer = InterventionScorer(coordinator, study, recorded)
                    experiment.carry_out(scorer)
                    self._outcomes[kind.name].append(scorer.outcome)
            finish_jobs(warehouse, jobs, self._progress)

    def _admit(self, experiment: Experiment) -> bool:
        """Return whether an experiment is to be carried out. Any obstacle is told, now or later."""
        about = experiment.study.subject
        if obstacle := check_targets(experiment.items):
            self._progress.note(Diagnostic("left out. ", obstacle, code=obstacle.code, about=about))
            return False
        obstacle = experiment.check()
        if obstacle is None:
            return True
        if obstacle.severity == "warning":
            lead = f"`{experiment.name}` can give no figure. "
            self._progress.note(Diagnostic(lead, obstacle, code=obstacle.code, about=about))
            return True
        lead = f"`{experiment.name}` cannot be run. "
        if obstacle.code == "cannot-mask":
            # No study of this model can be run, so the call stops at once.
            finding = experiment.run.why_no_masks or experiment.run.why_no_scopes
            cause = f" Its self-test found: {finding}." if finding else ""
            raise AgreebaseError(lead, obstacle, cause, code=obstacle.code, about=about)
        refusal = Diagnostic(lead, obstacle, code=obstacle.code, about=about)
        self._refusals[experiment.name].append(refusal)
        return False
