"""`score`: one sentence, by the very way of a stored one, in a warehouse that lasts no longer than the call."""

import json
import re
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from agreebase.database.sqltext import internal_sql
from agreebase.display import Block, displayed, without_empty_columns
from agreebase.errors import AgreebaseError, InputError, require_utf8
from agreebase.ingest.jobs.add import add
from agreebase.ingest.jobs.ingest import ingest
from agreebase.ingest.languages.detection import detect_language
from agreebase.ingest.models.spec import FRENCH_SMALL
from agreebase.progress import IN_NOTEBOOKS, SILENT, Progress
from agreebase.runs import READS_BOTH_SIDES
from agreebase.warehouse import Warehouse

_EIGHTHS = " ▏▎▍▌▋▊▉"


@displayed
class SentenceScores(NamedTuple):
    forms: pl.DataFrame
    """The correct form and the wrong one, with their probabilities. Empty if no target is marked, as is the next."""
    masks: pl.DataFrame
    """The margin under each mask, or the reason why the sentence cannot have it."""
    words: pl.DataFrame
    """Each word of the sentence as it is written, with its surprisal in bits."""

    def summary(self) -> list[Block]:
        forms, masks, words = self
        percents = pl.Series([f"{100 * own:.3g}%" for own in forms["probability"]], dtype=pl.String)
        masks = masks.select("condition", "n_hidden", "margin", "sentence_margin", "reason")
        tables = [
            forms.select(
                "form", pl.col("is_correct_form").alias("correct"), "n_pieces", probability=percents
            ),
            without_empty_columns(masks),
            words.select(
                word="form", bits="surprisal", surprisal=pl.Series(map(_bar, words["surprisal"]))
            ),
        ]
        return [block for table in tables if len(table) for block in ("", table)][1:]


def _bar(bits: float | None) -> str:
    """A block is one bit."""
    n_blocks, n_eighths = divmod(round(8 * min(bits or 0, 50)), 8)
    return "█" * n_blocks + _EIGHTHS[n_eighths].strip()


def score(
    sentence: str,
    model: Any = None,
    *,
    language: str | None = None,
    progress: Progress = IN_NOTEBOOKS,
    **options: Any,
) -> SentenceScores:
    """Score a sentence that may be marked as stimuli are: `[Les amis] que j'ai {vus|vu} sont là.`

    `model` and the `options` are those of `ingest`, for one model.
    """
    require_utf8(sentence)
    if not sentence.strip():
        raise AgreebaseError("The sentence is empty.")
    is_bundled = model is None or model == FRENCH_SMALL
    language = (
        language
        or detect_language(re.sub(r"\|[^{}]*}|:\w+]|[][{}]", "", sentence))
        or ("fr" if is_bundled else None)
    )
    if model is None and language != "fr":
        raise AgreebaseError(
            f"The bundled model reads French, and this looks like {language}. Name a model, such as "
            "--model openai-community/gpt2, or give --language fr."
        )
    with tempfile.TemporaryDirectory(prefix="agreebase-") as folder:
        warehouse, file = (
            Warehouse(Path(folder, "one.duckdb"), create=True),
            Path(folder, "sentence.jsonl"),
        )
        file.write_text(json.dumps({"sentence": sentence}))
        is_marked = re.search(r"{.*\||\[.*]", sentence, re.DOTALL)
        if not is_marked and options.get("pll") == "none":
            raise AgreebaseError(
                "With --pll none there is no surprisal, so mark a target, as in {vus|vu}."
            )
        try:
            (added,) = add(
                warehouse,
                file,
                format="stimuli" if is_marked else "sentences",
                language=language,
                progress=SILENT,
            )
        except InputError as error:
            raise AgreebaseError(
                f"In the sentence, {error.cause.partition('. For the')[0]}."
            ) from None
        for reason in added.skipped:
            raise AgreebaseError(f"The sentence cannot be scored: {reason}.")
        for note in added.notes:
            progress.note(note)
        done = ingest(
            warehouse,
            model,
            layers="none",
            surprisal=options.get("pll") != "none",
            progress=_Notes(progress),
            **options,
        )
        if done.earlier:
            raise AgreebaseError("`score` takes one model, and not several checkpoints.")
        for reason in (reason for condition, reason in done.skipped if condition is None):
            raise AgreebaseError(f"The sentence cannot be scored: {reason}.")
        if options.get("context") == "prefix" and done.n_word_scores:
            progress.note(READS_BOTH_SIDES)
        for reason in done.lacking_surprisal:
            progress.note(f"Some words have no surprisal: {reason}.")
        return SentenceScores(
            *(warehouse.query(internal_sql(f"sentence_{name}")) for name in SentenceScores._fields)
        )


class _Notes(Progress):
    """One sentence needs no bar."""

    def __init__(self, listener: Progress) -> None:
        self._listener = listener

    def note(self, message: str) -> None:
        self._listener.note(message)
