"""`score`: one sentence, scored as a stored one is, in a warehouse that lasts for the call."""

import json
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from agreebase.database.sqltext import internal_sql
from agreebase.diagnostics import Diagnostic, Option
from agreebase.display import Block, displayed, without_empty_columns
from agreebase.errors import AgreebaseError, InputError, require_utf8
from agreebase.ingest.jobs.add import add
from agreebase.ingest.jobs.ingest import Vocabulary, ingest
from agreebase.ingest.languages.text import detect_language
from agreebase.ingest.models.spec import FRENCH_SMALL
from agreebase.progress import IN_NOTEBOOKS, SILENT, Progress
from agreebase.requests import Context, Dtype, Pll, StartToken, WordEnd
from agreebase.runs import READS_BOTH_SIDES
from agreebase.warehouse import Warehouse

if TYPE_CHECKING:
    from torch.nn import Module

_EIGHTHS_OF_A_BLOCK = " ▏▎▍▌▋▊▉"
_MARKED = re.compile(r"{.*\||\[.*]", re.DOTALL)
_MARKS = re.compile(r"\|[^{}]*}|:\w+]|[][{}]")
"""What is left without these is the correct sentence."""


@displayed
class SentenceScores(NamedTuple):
    """What `score` returns. With no marked target, `forms` and `masks` are empty."""

    forms: pl.DataFrame
    """The correct form and the wrong one, with their probabilities."""
    masks: pl.DataFrame
    """The margin under each mask, or the reason why the sentence cannot have it."""
    words: pl.DataFrame
    """Each word of the sentence as it is written, with its surprisal in bits."""

    def summary(self) -> list[Block]:
        """Return the tables that the command prints."""
        percents = [f"{100 * probability:.3g}%" for probability in self.forms["probability"]]
        forms = self.forms.select(
            "form",
            pl.col("is_correct_form").alias("correct"),
            "n_pieces",
            probability=pl.Series(percents, dtype=pl.String),
        )
        masks = self.masks.select("condition", "n_hidden", "margin", "sentence_margin", "reason")
        bars = pl.Series(map(_bar, self.words["surprisal"]))
        words = self.words.select(word="form", bits="surprisal", surprisal=bars)
        blocks: list[Block] = []
        for table in (forms, without_empty_columns(masks), words):
            if len(table):
                blocks += ["", table]
        return blocks[1:]


def _bar(bits: float | None) -> str:
    """Draw a surprisal, with a block for each bit."""
    n_blocks, n_eighths = divmod(round(8 * min(bits or 0, 50)), 8)
    return "█" * n_blocks + _EIGHTHS_OF_A_BLOCK[n_eighths].strip()


def score(
    sentence: str,
    model: "str | Path | Module | None" = None,
    *,
    language: str | None = None,
    revision: str | None = None,
    adapter: str | Path | None = None,
    conditions: str | Sequence[str] | None = None,
    masks: Mapping[str, str] | None = None,
    dtype: Dtype = "auto",
    context: Context | None = None,
    pll: Pll | None = None,
    start_token: StartToken | None = None,
    leading_space: bool | None = None,
    word_end: WordEnd | None = None,
    tokenizer: Any = None,
    vocabulary: Vocabulary | None = None,
    trust_remote_code: bool = False,
    device: str = "auto",
    max_memory: int | str | None = None,
    progress: Progress = IN_NOTEBOOKS,
) -> SentenceScores:
    """Score one sentence, with no warehouse.

        forms, masks, words = score("[Les amis] que j'ai {vus|vu} sont là.")

    The keywords that are not listed here are as in `ingest`.

    Args:
        sentence: The sentence, which may be marked as stimuli are.
        model: One model, as `ingest` takes it. By default french-small.
        language: A code such as "fr". By default it is told from the sentence.

    Returns:
        Both forms' probabilities, the margin under each mask, and each word's surprisal.
    """
    require_utf8(sentence)
    if not sentence.strip():
        raise AgreebaseError("The sentence is empty.", code="empty-sentence")
    language = _language_of(sentence, language, model)
    if pll == "none" and not _MARKED.search(sentence):
        raise AgreebaseError(
            "With ",
            Option("pll", "none"),
            " there is no surprisal, so mark a target, as in {vus|vu}.",
            code="no-surprisal",
        )
    with tempfile.TemporaryDirectory(prefix="agreebase-") as folder:
        warehouse = Warehouse(Path(folder, "one.duckdb"), create=True)
        _add_sentence(warehouse, sentence, language, progress)
        done = ingest(
            warehouse,
            model,
            layers="none",
            surprisal=pll != "none",
            revision=revision,
            adapter=adapter,
            conditions=conditions,
            masks=masks,
            dtype=dtype,
            context=context,
            pll=pll,
            start_token=start_token,
            leading_space=leading_space,
            word_end=word_end,
            tokenizer=tokenizer,
            vocabulary=vocabulary,
            trust_remote_code=trust_remote_code,
            device=device,
            max_memory=max_memory,
            progress=progress,
        )
        if len(done.by_run) > 1:
            raise AgreebaseError(
                "`score` takes one model, and not several checkpoints.", code="several-models"
            )
        _refuse_if_skipped([reason for condition, reason in done.skipped if condition is None])
        if context == "prefix" and done.n_word_scores:
            progress.note(Diagnostic(READS_BOTH_SIDES, code="surprisal-reads-both-sides"))
        for reason in done.lacking_surprisal:
            progress.note(
                Diagnostic(
                    f"Some words have no surprisal: {reason}.", code="words-without-surprisal"
                )
            )
        return SentenceScores(
            forms=warehouse.query(internal_sql("sentence_forms")),
            masks=warehouse.query(internal_sql("sentence_masks")),
            words=warehouse.query(internal_sql("sentence_words")),
        )


def _language_of(sentence: str, language: str | None, model: object) -> str | None:
    language = language or detect_language(_MARKS.sub("", sentence))
    if language is None and (model is None or model == FRENCH_SMALL):
        return "fr"
    if model is None and language != "fr":
        raise AgreebaseError(
            f"The bundled model reads French, and this looks like {language}. Name a model, "
            "such as ",
            Option("model", "openai-community/gpt2"),
            ", or give ",
            Option("language", "fr"),
            ".",
            code="not-french",
        )
    return language


def _add_sentence(
    warehouse: Warehouse, sentence: str, language: str | None, progress: Progress
) -> None:
    file = warehouse.path.with_name("sentence.jsonl")
    file.write_text(json.dumps({"sentence": sentence}))
    file_format = "stimuli" if _MARKED.search(sentence) else "sentences"
    try:
        (added,) = add(warehouse, file, format=file_format, language=language, progress=SILENT)
    except InputError as error:
        raise AgreebaseError("In the sentence, ", error.cause, ".", code=error.code) from None
    _refuse_if_skipped(list(added.skipped))
    for note in added.notes:
        progress.note(note)


def _refuse_if_skipped(reasons: list[str]) -> None:
    if reasons:
        raise AgreebaseError(
            f"The sentence cannot be scored: {reasons[0]}.", code="skipped-sentence"
        )
