"""What becomes of a dataset's results when its files are updated: only what is still true stays.

| result | it stays if |
|---|---|
| a plain score, a wrong version's surprisal | its item does |
| an item's attention and its lens | its item does |
| a sentence's surprisal | its sentence does |
| a person's response | its item does; or its sentence, if it has no item |
| a word's vector | its item does, or one of its sentence's items |
| a score under a mask | the mask also hides the same words |
| a patch | the words and labels of its item and of its donor are as they were |
| a fitted intervention | those of all its study's items are |

A study's probes, those that are tested on it, and its other interventions become stale.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TypeAlias, get_args

import polars as pl
from duckdb import DuckDBPyConnection

from agreebase.conditions import Condition, built_in
from agreebase.database.rows import fetch
from agreebase.ingest.corpus.matching import Matches
from agreebase.removal import delete_analyses, delete_empty_shards
from agreebase.requests import InspectionName, InspectRequest, InterveneRequest, Request
from agreebase.skips import fold_mask_skips, unfold_mask_skips

Losses: TypeAlias = defaultdict[str, Counter[str]]
"""By run, or under `PEOPLE`: how many results of each kind are dropped."""
PEOPLE = ""
"""What stands for the run of people's responses. No run has this name."""

TABLES_BY_ITEM = (
    "scores",
    "intervention_scores",
    "agreebase_word_scores",
    "agreebase_skips",
    "agreebase_attention",
    "agreebase_lens",
    "probe_outcomes",
    "agreebase_responses",
    "agreebase_read_words",
)
"""The tables whose rows go with the item of their `item_id`."""
TABLES_BY_SENTENCE = ("agreebase_word_scores", "agreebase_responses", "agreebase_read_words")
"""The tables whose rows go with the sentence of their `sentence_id`.

A row stays while the model is given the same text. One that also rests on the words' marks or on
other items needs a rule in `StoredResults`.
"""
_NAMES = {
    "scores": "predictions",
    "intervention_scores": "scores of interventions",
    "agreebase_word_scores": "surprisals of words",
    "agreebase_attention": "rows of attention",
    "agreebase_lens": "margins of the lens",
}
"""What the user knows each table's rows as. The loss of other rows is not told."""
_STUDY = ("dataset", "phenomenon", "feature")
_IS_FITTED = (
    "(experiment in ('erase', 'direction') or method in ('top_heads', 'random_heads') "
    "or n_units is not null)"
)
_IS_CHOSEN = "item_id in (select id from agreebase_chosen)"


class StoredResults:
    """Drops results, in the caller's transaction.

    Call `drop_untrue` while the database has both versions of the files, and `finish` once it has
    the new one alone, with its twins and repeats.

    Attributes:
        losses: What has been dropped so far.
    """

    def __init__(self, connection: DuckDBPyConnection, sentences: Matches, items: Matches) -> None:
        self._connection = connection
        self._sentences = sentences
        self._items = items
        self._datasets = sorted({*sentences.kept["dataset"], *sentences.gone["dataset"]})
        self.losses: Losses = defaultdict(Counter)

    def drop_untrue(self) -> None:
        """Drop the scores, vectors and skips that the new version would not give."""
        unfold_mask_skips(self._connection, self._datasets)
        self._choose(self._items.gone)
        for table in TABLES_BY_ITEM:
            self._delete(table, _IS_CHOSEN)
        self._choose(self._sentences.gone)
        for table in TABLES_BY_SENTENCE:
            self._delete(table, "sentence_id in (select id from agreebase_chosen)")
        self._drop_recounted_words()
        self._drop_vectors()
        self._drop_masked_scores()
        self._rename_skips_of_surprisal()

    def finish(self) -> None:
        """Drop or outdate what rests on several items, and give skips their items' new names."""
        now = fetch(
            self._connection,
            "select item_id as id, twin_id, is_repeat from items where list_contains(?, dataset)",
            [self._datasets],
        )
        related = ["id", "twin_id", "is_repeat"]
        altered = [
            self._items.changed("words", "labels"),
            self._items.kept.join(now, on=related, how="anti", nulls_equal=True),
        ]
        kept = pl.concat(altered)
        lost_or_altered = pl.concat([self._items.gone, kept], how="diagonal")
        self._drop_patches(lost_or_altered)
        joined = kept.select(pl.col(f"{name}_new").alias(name) for name in _STUDY)
        for study in pl.concat([lost_or_altered.select(_STUDY), joined]).unique().rows():
            self._outdate_study(study)
        self._outdate_custom_probes()
        self._forget_lost_experiments()
        self._connection.execute(
            "update agreebase_skips set source_id = items.source_id, "
            "phenomenon = items.phenomenon, feature = items.feature from items "
            "where agreebase_skips.item_id = items.item_id and list_contains(?, items.dataset) "
            "and experiment is distinct from 'surprisal'",
            [self._datasets],
        )
        for (run,) in self._connection.execute("select run from runs order by run").fetchall():
            fold_mask_skips(self._connection, run)

    def _choose(self, rows: pl.DataFrame) -> None:
        """Make these rows the relation `agreebase_chosen`."""
        self._connection.register("agreebase_chosen", rows.to_arrow())

    def _delete(self, table: str, where: str, *parameters: object) -> None:
        """Delete rows, and count them if they are results."""
        if table == "agreebase_responses":
            rows = f"(select '{PEOPLE}' as run from {table} where {where})"
            self._count("responses", rows, *parameters)
        elif table in _NAMES:
            self._count(_NAMES[table], f"{table} where {where}", *parameters)
        self._connection.execute(f"delete from {table} where {where}", parameters)

    def _count(self, name: str, rows: str, *parameters: object) -> None:
        counts = self._connection.execute(
            f"select run, count(*) from {rows} group by run", parameters
        )
        for run, n_rows in counts.fetchall():
            self.losses[run][name] += n_rows

    def _drop_recounted_words(self) -> None:
        """Drop the responses to words that were counted from a region which has moved."""
        self._choose(self._sentences.changed("region_start"))
        where = "word_number is not null and sentence_id in (select id from agreebase_chosen)"
        self._delete("agreebase_responses", where)
        self._delete("agreebase_read_words", where)

    def _drop_vectors(self) -> None:
        """Forget the vectors. Their rows stay in an array, unread, until it has no others."""
        gone = self._items.gone
        has_kept_item = pl.col("sentence_id").is_in(self._items.kept["sentence_id"].implode())
        self._choose(gone.with_columns(has_kept_item=has_kept_item))
        bare_sentences = "select sentence_id from agreebase_chosen where not has_kept_item"
        where = f"{_IS_CHOSEN} or sentence_id in ({bare_sentences})"
        words = (
            "select distinct run, sentence_id, position, item_id "
            f"from activation_rows inner join shards using (shard_id) where {where}"
        )
        self._count("vectors of words", f"({words})")
        self._delete("activation_rows", where)
        delete_empty_shards(self._connection)

    def _drop_masked_scores(self) -> None:
        for condition, items in self._items_masked_otherwise():
            self._choose(items)
            for table in ("scores", "intervention_scores", "agreebase_skips"):
                self._delete(table, f"{_IS_CHOSEN} and condition = ?", condition)
        self._choose(self._items.changed("words"))
        self._delete("intervention_scores", f"{_IS_CHOSEN} and predicate is not null")
        self._delete(
            "agreebase_skips", f"{_IS_CHOSEN} and experiment not in ('activations', 'surprisal')"
        )
        self._choose(self._items.kept)
        for table in ("scores", "intervention_scores"):
            self._delete(table, f"{_IS_CHOSEN} and hides_bare_controller")

    def _items_masked_otherwise(self) -> Iterator[tuple[str, pl.DataFrame]]:
        """Yield each mask, with the kept items in which it may now hide other words.

        A user's mask is SQL from the warehouse, which is not run here. It is taken to hide other
        words wherever something that it can read has changed.
        """
        annotated_otherwise = self._items.changed("words")
        stored = self._connection.execute(
            "select condition, predicate from conditions where condition != 'none'"
        )
        ours = built_in()
        for name, predicate in stored.fetchall():
            if predicate == ours.get(name):
                yield name, self._hiding_otherwise(Condition(name, predicate), annotated_otherwise)
            elif re.search(r"(?i)\b(select|from)\b", predicate.replace("distinct from", "")):
                yield name, self._items.changed("words", "labels", "own_columns")
            else:
                yield name, annotated_otherwise

    def _hiding_otherwise(self, condition: Condition, items: pl.DataFrame) -> pl.DataFrame:
        """Return the items in which a mask hides other words, or finds otherwise what it needs."""
        needs = [
            *condition.needs(sees_suffix=False).values(),
            *condition.needs(sees_suffix=True).values(),
        ]
        are_met = ", ".join(f"count(*) filter (where {need}) > 0" for need in needs)
        hidden = f"list(position order by position) filter (where {condition.predicate})"
        self._choose(items)
        return fetch(
            self._connection,
            f"""
            with masked as (
                select item_id, to_json(({hidden}, {are_met})) as outcome
                from item_tokens
                where item_id in (select unnest([id, id_new]) from agreebase_chosen)
                group by item_id
            )
            select id
            from agreebase_chosen
            inner join masked as stored on stored.item_id = id
            inner join masked as new on new.item_id = id_new
            where stored.outcome != new.outcome
            """,
        )

    def _rename_skips_of_surprisal(self) -> None:
        """Have the skips of sentences' surprisal follow their sentences, or go with them.

        Such a skip knows its sentence only by its `source_id`. Where several sentences share one
        that changes, their surprisal is dropped, and is scored again with its skips.
        """
        gone = self._sentences.gone
        moved = pl.concat([gone, self._sentences.changed("source_id")], how="diagonal")
        self._choose(moved.select("id", "dataset", "source_id", "source_id_new"))
        staged_ids = pl.concat([self._sentences.kept["id_new"], self._sentences.added["id"]])
        first_staged_id = min(staged_ids.drop_nulls(), default=2**62)
        is_skip = "experiment = 'surprisal' and item_id is null"
        shared = f"""
            select dataset, source_id from sentences
            semi join agreebase_chosen using (dataset, source_id)
            where sentence_id < {first_staged_id} group by all having count(*) > 1
        """
        self._delete(
            "agreebase_word_scores",
            f"""
            item_id is null and (run, sentence_id) in (
                select (run, sentence_id) from agreebase_skips
                semi join ({shared}) using (dataset, source_id)
                inner join sentences using (dataset, source_id) where {is_skip}
            )
            """,
        )
        without_owner = (
            f"{shared} union select dataset, source_id from agreebase_chosen "
            "where source_id_new is null"
        )
        self._delete(
            "agreebase_skips",
            f"{is_skip} and (dataset, source_id) in "
            f"(select (dataset, source_id) from ({without_owner}))",
        )
        self._connection.execute(
            "update agreebase_skips set source_id = source_id_new from agreebase_chosen as moved "
            f"where {is_skip} and agreebase_skips.dataset = moved.dataset "
            "and agreebase_skips.source_id = moved.source_id"
        )
        self._connection.execute(
            "update agreebase_skips set source_id = source_id_new "
            "from agreebase_chosen as moved, items where experiment = 'surprisal' "
            "and agreebase_skips.item_id = items.item_id and items.sentence_id = moved.id"
        )

    def _drop_patches(self, items: pl.DataFrame) -> None:
        """Drop the patches into these items and from them, each with its controls."""
        self._choose(items)
        patched = (
            "select (run, experiment, item_id) from intervention_scores where donor_id is not null "
            f"and ({_IS_CHOSEN} or donor_id in (select id from agreebase_chosen))"
        )
        self._delete("intervention_scores", f"(run, experiment, item_id) in ({patched})")

    def _outdate_study(self, study: tuple[str | None, ...]) -> None:
        """Drop a study's fitted interventions, and make the others and its probes stale."""
        is_study = " and ".join(f"{name} is not distinct from ?" for name in _STUDY)
        of_study = f"item_id in (select item_id from items where {is_study})"
        execute = self._connection.execute
        self._delete("intervention_scores", f"{of_study} and {_IS_FITTED}", *study)
        self._delete(
            "agreebase_skips",
            f"{of_study} and experiment in ('erase', 'direction', 'patch', 'heads')",
            *study,
        )
        self._delete("agreebase_attributions", is_study, *study)
        execute(f"update intervention_scores set item_checksum = '' where {of_study}", study)
        is_empty = not execute(f"select 1 from items where {is_study} limit 1", study).fetchall()
        is_tested_on = " and ".join(f"test_{name} is not distinct from ?" for name in _STUDY)
        for is_side in (is_study, is_tested_on):
            execute(f"update probe_analyses set inputs = '' where {is_side}", study)
            if is_empty:
                self._count("probe analyses", f"probe_analyses where {is_side}", *study)
                analyses = execute(f"select analysis_id from probe_analyses where {is_side}", study)
                for (analysis_id,) in analyses.fetchall():
                    delete_analyses(self._connection, "analysis_id", analysis_id)

    def _outdate_custom_probes(self) -> None:
        """Their words and their labels may come from the files' own columns."""
        self._choose(self._sentences.changed("own_columns", "source_id"))
        self._connection.execute(
            "update probe_analyses set inputs = '' where analysis in ('custom', 'transfer') "
            "and (dataset in (select dataset from agreebase_chosen) "
            "or test_dataset in (select dataset from agreebase_chosen))"
        )

    def _forget_lost_experiments(self) -> None:
        """Delete the directions, and the records of the jobs, that have no score left."""
        scored = "intervention_scores inner join items using (item_id)"
        self._delete(
            "agreebase_directions",
            "list_contains(?, dataset) and (run, dataset, intervention) not in "
            f"(select (run, dataset, intervention) from {scored})",
            self._datasets,
        )
        execute = self._connection.execute
        left = set(execute(f"select distinct run, dataset, experiment from {scored}").fetchall())
        for name in get_args(InspectionName):
            inspected = f"agreebase_{name} inner join items using (item_id)"
            left.update(
                execute(f"select distinct run, dataset, ? from {inspected}", [name]).fetchall()
            )
        jobs = execute(
            "select job_id, run, dataset, request from agreebase_jobs "
            "where list_contains(?, dataset)",
            [self._datasets],
        )
        for job_id, run, dataset, text in jobs.fetchall():
            request = Request.from_json(text)
            if isinstance(request, InterveneRequest):
                names = request.experiments
            elif isinstance(request, InspectRequest):
                names = request.analyses
            else:
                continue
            if left.isdisjoint((run, dataset, name) for name in names):
                self._delete("agreebase_jobs", "job_id = ?", job_id)
