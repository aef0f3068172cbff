"""`frequencies`: stores how frequent each word of a dataset is."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from agreebase.database.schema import take_ids
from agreebase.database.sqltext import internal_sql
from agreebase.diagnostics import Option
from agreebase.display import Block, displayed
from agreebase.errors import AgreebaseError
from agreebase.ingest.languages.frequency import Counted, Frequencies, Wordfreq, is_clitic
from agreebase.ingest.languages.text import language_code
from agreebase.ingest.readers.prose import TEXT, paragraphs
from agreebase.ingest.readers.source import Source
from agreebase.ingest.readers.words import tokenise
from agreebase.inputs import record_inputs
from agreebase.progress import IN_NOTEBOOKS, Progress
from agreebase.requests import FrequenciesRequest, Names, as_names
from agreebase.status import how_to_add
from agreebase.store.folder import DATASETS_LOCK
from agreebase.warehouse import Warehouse

_LEAST_SHARE_FOUND = 0.5
"""Of a dataset's running words. A text that has fewer is tiny, or is in another language."""


@displayed
@dataclass(frozen=True)
class StoredFrequencies:
    """What `frequencies` stored for one dataset.

    Attributes:
        dataset: Its name.
        source: Where the frequencies are from.
        n_words: The running words of its sentences, punctuation aside.
        n_found: Those of them that the source has.
    """

    dataset: str
    source: str
    n_words: int
    n_found: int

    def summary(self) -> list[Block]:
        """Return one line."""
        return [
            f"{self.dataset}: word frequencies from {self.source}, which has {self.n_found:,} of "
            f"its {self.n_words:,} words."
        ]


def frequencies(
    warehouse: Warehouse,
    files: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None = None,
    *,
    language: str | None = None,
    encoding: str | None = None,
    datasets: Names = None,
    progress: Progress = IN_NOTEBOOKS,
) -> list[StoredFrequencies]:
    """Store the frequency of every word of some datasets, in place of any that they have.

        frequencies(warehouse, "training.txt", datasets="stimuli")

    They appear in `word_frequencies`, and in `predictions` as `correct_zipf`, `wrong_zipf` and
    `controller_zipf`. Words that a dataset gains later have none until this is called again.

    Args:
        warehouse: Where the datasets are.
        files: Plain texts in which to count. With none, the frequencies are wordfreq's.
        language: The datasets' language, by default the one that `add` stored for each.
        encoding: The files' encoding. By default it is told from their content.
        datasets: The datasets, by default all.
        progress: Hears who holds the database, if another process does.
    """
    request = FrequenciesRequest(
        files=as_names(files), language=language, encoding=encoding, datasets=as_names(datasets)
    )
    warehouse.prepare_to_write()
    with warehouse.store.lock(DATASETS_LOCK):
        names = warehouse.names("dataset", request.datasets)
        if not names:
            raise AgreebaseError(
                "There is no dataset yet.", code="no-datasets", remedy=how_to_add()
            )
        languages = {name: _language_of(warehouse, name, request) for name in names}
        if request.files and len(set(languages.values())) > 1:
            raise AgreebaseError(
                "These datasets are in several languages. Say which the text is for, with ",
                Option("datasets"),
                ".",
                code="several-languages",
            )
        sources = {code: _source(request, code) for code in set(languages.values())}
        found = [_look_up(warehouse, name, code, sources[code]) for name, code in languages.items()]
        _store(warehouse, request, found, progress)
    return [stored for stored, _ in found]


def _language_of(warehouse: Warehouse, dataset: str, request: FrequenciesRequest) -> str:
    if request.language:
        return language_code(request.language)
    sql = "select distinct language from files where dataset = ? and language is not null"
    stored = warehouse.query(sql, [dataset]).to_series()
    if len(stored) != 1:
        raise AgreebaseError(
            f"The dataset {dataset} has no one known language. Give ",
            Option("language"),
            ".",
            code="unknown-language",
        )
    return str(stored.item())


def _source(request: FrequenciesRequest, language: str) -> Frequencies:
    if not request.files:
        return Wordfreq(language)
    return Counted(_words_of_files(request, language))


def _words_of_files(request: FrequenciesRequest, language: str) -> Iterator[str]:
    for file in request.files:
        source = Source(Path(file).expanduser(), request.encoding)
        if not source.head or not TEXT.recognises(source):
            raise source.error(None, "it is not running text to count words in", code="not-prose")
        for paragraph in paragraphs(source):
            yield from _words(paragraph, language)


def _words(text: str, language: str) -> list[str]:
    """Return a text's words, without its punctuation and the underscores of its italics."""
    tokens = tokenise("", text.replace("_", " "), language).tokens
    return [token.form for token in tokens if token.form[0].isalnum()]


def _look_up(
    warehouse: Warehouse, dataset: str, language: str, source: Frequencies
) -> tuple[StoredFrequencies, pl.DataFrame]:
    """Return a dataset's summary, and its rows of `word_frequencies`."""
    counts = dict(warehouse.query(internal_sql("dataset_forms"), [dataset]).rows())
    # The words that only a wrong version has are not in `tokens`.
    for form in list(counts):
        for token in tokenise("", form, language).tokens:
            counts.setdefault(token.form, 0)

    zipfs = []
    n_words = 0
    n_found = 0
    for form, n in counts.items():
        words = [] if is_clitic(form) else _words(form, language)
        zipfs.append(source.zipf(words) if words else None)
        if words:
            n_words += n
            n_found += n * source.has(words)
    if n_found < _LEAST_SHARE_FOUND * n_words:
        raise AgreebaseError(
            f"Only {n_found:,} of the {n_words:,} words of {dataset} are in {source.name}. It "
            "must be in the same language, and a text must be long, with spaces between its words.",
            code="few-words-found",
        )
    rows = pl.DataFrame(
        {"form": list(counts), "zipf": zipfs}, {"form": pl.String, "zipf": pl.Float64}
    )
    return StoredFrequencies(dataset, source.name, n_words, n_found), rows


def _store(
    warehouse: Warehouse,
    request: FrequenciesRequest,
    found: list[tuple[StoredFrequencies, pl.DataFrame]],
    progress: Progress,
) -> None:
    with warehouse.write(progress) as connection:
        for stored, rows in found:
            dataset = stored.dataset
            for table in ("word_frequencies", "agreebase_frequency_sources"):
                connection.execute(f"delete from {table} where dataset = ?", [dataset])
            connection.register("agreebase_found", rows.to_arrow())
            connection.execute(
                "insert into word_frequencies select ?, form, zipf from agreebase_found", [dataset]
            )
            connection.unregister("agreebase_found")
            record_inputs(warehouse, connection, dataset, request.files)
            asked = replace(request, datasets=(dataset,)).to_json()
            connection.execute(
                "insert into agreebase_frequency_sources values (?, ?, ?, ?)",
                [take_ids(connection, "job_id", 1), dataset, asked, stored.source],
            )
        connection.execute(internal_sql("item_frequencies"), {"first": 0})
