"""`add`: files into the warehouse, all of them or none. Its steps are in `ingest.corpus`."""

import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from duckdb import DuckDBPyConnection

from agreebase.database.connections import quick_reads
from agreebase.derivations import require_not_derived
from agreebase.errors import AgreebaseError
from agreebase.ingest.corpus.added import AddedFiles
from agreebase.ingest.corpus.clusters import relate_items
from agreebase.ingest.corpus.design import declare_design
from agreebase.ingest.corpus.files import DataFrame, open_files, open_lexicons, with_data_frame
from agreebase.ingest.corpus.staging import Addition, FilePlan
from agreebase.ingest.corpus.update import Update, Updated
from agreebase.ingest.corpus.versions import Versions
from agreebase.ingest.readers.participants import names_people
from agreebase.ingest.readers.roles import parse_columns
from agreebase.ingest.upgrade.files import review_file
from agreebase.ingest.upgrade.outdated import outdated_dataset
from agreebase.inputs import inputs_of, record_inputs
from agreebase.progress import IN_NOTEBOOKS, Progress
from agreebase.records import EXTRACTION_VERSION
from agreebase.removal import runs_at_rest
from agreebase.requests import AddRequest, Controllers, Order, as_names
from agreebase.result_views import store_result_view
from agreebase.store.folder import DATASETS_LOCK
from agreebase.store.leftovers import clear_leftovers
from agreebase.warehouse import Warehouse

PathLike = str | os.PathLike[str]


@quick_reads()
def add(
    warehouse: Warehouse,
    files: PathLike | Iterable[PathLike] | DataFrame,
    *,
    dataset: str | None = None,
    factors: str | Sequence[str] | None = None,
    within: str | None = None,
    phenomenon: PathLike | None = None,
    feature: str | None = None,
    controllers: Controllers | None = None,
    order: Order | None = None,
    language: str | None = None,
    format: str | None = None,
    columns: str | Mapping[str, str | int] | None = None,
    parser: str | None = None,
    lexicon: PathLike | Iterable[PathLike] | None = None,
    encoding: str | None = None,
    update: bool = False,
    progress: Progress = IN_NOTEBOOKS,
) -> AddedFiles:
    """Add treebanks, benchmarks, stimuli or raw text, and find their items.

        add(warehouse, "fr_gsd-ud-dev.conllu", phenomenon="subject-verb")
        add(warehouse, "stimuli.csv", factors=["attractor", "number"], within="frame")

    If one file is refused, the warehouse stays as it was. Adding one again adds only what is new.

    Args:
        warehouse: Where the items go.
        files: Files, folders, archives or workbooks; or one data frame of polars or pandas, which
            is read as a CSV file would be.
        dataset: The name under which to pool the files. By default each path goes to a dataset of
            its own name, and a data frame to `stimuli`.
        factors: The columns that the stimuli vary, in a list or with commas between. They declare
            the design of each dataset. None keeps an earlier declaration, and "" withdraws it.
        within: The column that the stimuli made from one frame share. By default it is one named
            `frame` or `item` whose values repeat, and "" says that there is none.
        phenomenon: What to find in trees or raw text: a phenomenon's name, the path of a TOML file
            that declares one, or `all`. By default it is `object-participle` in French and
            `subject-verb` otherwise. For a file of items, it labels those that state none.
        feature: `number`, `gender`, `person` or `case`. By default it is the phenomenon's first.
        controllers: `all` admits pronouns as controllers, and `nouns` does not.
        order: `any` admits a controller after its target, and `controller-first` does not. The
            default of this and of `controllers` is the phenomenon's own.
        language: A code such as `fr`. By default it is told from each file's content.
        format: A name in `ingest.readers.FORMATS`. By default it is told from the content.
        columns: The roles of a table's columns, as `good=A,bad=B` or a mapping. Pairs have `good`
            and `bad`; or `sentence`, `label` and `pair`; or `prefix`, `good` and `bad`. Single
            texts have `sentence`, or `word`. `docs/inputs.md` lists the other roles. A column is
            given by its header, or its number from 1, and `A+B` joins columns. By default the
            roles are told from the header, if it leaves no doubt.
        parser: A spaCy pipeline or its folder, to parse raw text or to tag pairs. French raw text
            has a default.
        lexicon: UniMorph or CoNLL-U files, or folders of them, as a source of wrong forms.
        encoding: Such as `latin-2`. By default it is told from each file's content.
        update: Whether the files replace their stored versions, whose options they keep. Items that
            have not changed keep their ids and results. The others' results are deleted.
        progress: It hears the notes, and counts the sentences.

    Returns:
        A list with an `Added` for each file, which has its counts, its `notes` and its `warnings`.
        After an update, the list's `updated` says what was kept and dropped.
    """
    request = AddRequest(
        files=() if isinstance(files, DataFrame) else _paths(files),
        dataset=dataset,
        factors=factors if factors is None or isinstance(factors, str) else tuple(factors),
        within=within,
        phenomenon=str(phenomenon) if phenomenon else None,
        feature=feature,
        controllers=controllers,
        order=order,
        language=language,
        format=format,
        columns=parse_columns(columns) if columns else None,
        parser=str(parser) if parser else None,
        lexicon=as_names(lexicon),
        encoding=encoding,
        update=update,
    )
    warehouse.prepare_to_write()
    with warehouse.store.lock(DATASETS_LOCK, progress), warehouse.store.scratch() as scratch:
        if isinstance(files, DataFrame):
            request = with_data_frame(request, files, warehouse)
        plans, updated = _add_files(warehouse, request, scratch, progress)
        # The parses were kept only in case this job should be interrupted.
        shutil.rmtree(warehouse.store.inside("cache"), ignore_errors=True)
    if updated:
        clear_leftovers(warehouse)
    is_of_all = any(plan.given.extraction.options.phenomenon == "all" for plan in plans)
    return AddedFiles((plan.added for plan in plans), of_all_phenomena=is_of_all, updated=updated)


def _paths(files: PathLike | Iterable[PathLike]) -> tuple[str, ...]:
    if isinstance(files, str | os.PathLike):
        files = [files]
    return tuple(os.fspath(path) for path in files)


def _add_files(
    warehouse: Warehouse, request: AddRequest, scratch: Path, progress: Progress
) -> tuple[list[FilePlan], Updated | None]:
    """Stage every file, and then commit them all in one transaction."""
    versions = Versions(warehouse)
    files = open_files(warehouse, request, versions, scratch, progress)
    with warehouse.read() as connection:
        for dataset in {file.dataset for file in files}:
            require_not_derived(connection, dataset)
    lexicons = open_lexicons(request.lexicon or versions.lexicons(), scratch, progress)
    addition = Addition(warehouse, scratch, files, lexicons, versions.outgoing, progress)
    plans = []
    for file in files:
        plan = addition.plan(file)
        if plan.searches:
            _refuse_outdated(warehouse, plan)
            addition.stage(plan)
        plans.append(plan)

    def replace_files(connection: DuckDBPyConnection) -> Updated:
        update = Update(connection, versions.outgoing)
        update.make_room()
        addition.commit(connection)
        update.take_over()
        _relate_datasets(connection, request, plans)
        addition.count_repeats(connection)
        _record_inputs(warehouse, connection, plans)
        return update.finish()

    if versions.outgoing:
        return plans, _commit_update(warehouse, replace_files, progress)

    has_new_rows = not all(plan.added.is_repeat for plan in plans)
    declares_design = request.factors is not None or request.within is not None
    if has_new_rows or declares_design:
        with warehouse.write(progress) as connection:
            if has_new_rows:
                addition.commit(connection)
            _relate_datasets(connection, request, plans)
            addition.count_repeats(connection)
            _record_inputs(warehouse, connection, plans)
    return plans, None


def _record_inputs(
    warehouse: Warehouse, connection: DuckDBPyConnection, plans: Sequence[FilePlan]
) -> None:
    paths: dict[str, list[str]] = defaultdict(list)
    personal: set[str] = set()
    for plan in plans:
        given = plan.given
        for search in plan.searches:
            stored = given.extraction.request_to_store(search, given.dataset, given.given_as)
            paths[given.dataset] += inputs_of(stored)
            if names_people(given.extraction.source):
                personal.update(stored.files)
    for dataset, of_dataset in paths.items():
        record_inputs(warehouse, connection, dataset, of_dataset, personal=personal)


class _NotAgreedError(Exception):
    """Rolls back an update that would drop results, so that the user can be asked."""


def _commit_update(
    warehouse: Warehouse, replace_files: Callable[[DuckDBPyConnection], Updated], progress: Progress
) -> Updated:
    """Carry out an update while no job runs. The database is not held while the user is asked."""
    with runs_at_rest(warehouse, progress):
        try:
            with warehouse.write(progress) as connection:
                updated = replace_files(connection)
                if updated.dropped and progress.asks_first:
                    raise _NotAgreedError
        except _NotAgreedError:
            progress.confirm(updated.question())
            with warehouse.write(progress) as connection:
                updated = replace_files(connection)
    return updated


def _refuse_outdated(warehouse: Warehouse, plan: FilePlan) -> None:
    """Add nothing to a file that an earlier release stored, if today's would read it otherwise."""
    is_of_earlier_release = plan.row.extraction_version < EXTRACTION_VERSION
    source = plan.given.extraction.source
    if is_of_earlier_release and review_file(warehouse, plan.row.file_id, source):
        raise AgreebaseError.of(outdated_dataset(warehouse, plan.row.dataset))


def _relate_datasets(
    connection: DuckDBPyConnection, request: AddRequest, plans: Sequence[FilePlan]
) -> None:
    """Store each dataset's design, twins, clusters and view. Its last file tells of them."""
    for dataset in dict.fromkeys(plan.row.dataset for plan in plans):
        of_dataset = [plan for plan in plans if plan.row.dataset == dataset]
        labels = [plan.given.extraction.label_column for plan in of_dataset]
        pair_columns = [plan.given.extraction.roles.get("pair", "") for plan in of_dataset]
        last = of_dataset[-1].added
        last.design = declare_design(
            connection, dataset, request.factors, request.within, labels, pair_columns
        )
        last.n_twins = relate_items(connection, dataset)
        store_result_view(connection, dataset)
