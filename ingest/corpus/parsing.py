"""Tags and trees from a spaCy pipeline, on every core, with finished chunks kept on disk."""

import hashlib
import importlib.util
import json
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from agreebase.errors import AgreebaseError
from agreebase.ingest.machine import in_processes
from agreebase.progress import Progress
from agreebase.records import Token

DEFAULT_PARSERS = {"fr": "fr_core_news_md"}
_CHUNK = 32
_MAX_WORKERS = 8
"""Each holds its own copy of the pipeline, about 500 MB."""
_MIN_CHUNKS_FOR_WORKERS = 4
# spaCy's English pipelines use the labels of ClearNLP.
_UD_RELATIONS = {
    "ROOT": "root",
    "nsubjpass": "nsubj:pass",
    "auxpass": "aux:pass",
    "relcl": "acl:relcl",
    "dobj": "obj",
}


class Parser:
    def __init__(self, name: str, language: str | None, cache_folder: Path) -> None:
        if importlib.util.find_spec("spacy") is None:
            raise AgreebaseError(
                "Parsing needs spaCy. In agreebase's source folder, run: pip install '.[parse]'"
            )
        self._folder = _locate(name)
        meta = json.loads((self._folder / "meta.json").read_text("utf-8"))
        if meta["lang"] not in (language, "xx"):
            raise AgreebaseError(
                f"The parser {name} reads {meta['lang']}, but the text is in {language}."
            )
        self.name = f"{meta['lang']}_{meta['name']}-{meta['version']}"
        self._cache = cache_folder
        self._has_workers = False

    def parse(
        self, texts: Sequence[str], label: str, progress: Progress
    ) -> Iterator[tuple[Token, ...]]:
        """The words of each text, which is taken to be one sentence."""
        chunks = [texts[start : start + _CHUNK] for start in range(0, len(texts), _CHUNK)]
        paths = [
            self._cache / hashlib.sha256(json.dumps([self.name, c]).encode()).hexdigest()
            for c in chunks
        ]
        missing = {
            path: chunk for path, chunk in zip(paths, chunks, strict=True) if not path.exists()
        }
        self._has_workers |= len(missing) >= _MIN_CHUNKS_FOR_WORKERS
        calls = [(self._folder, chunk, path) for path, chunk in missing.items()]
        with progress.task(
            f"parsing {label}", sum(map(len, missing.values())), "sentences"
        ) as advance:
            for n in in_processes(_parse_chunk, calls, _MAX_WORKERS if self._has_workers else 1):
                advance(n)
        for path in paths:
            for rows in json.loads(path.read_bytes()):
                yield tuple(Token(*row) for row in rows)


def _locate(name: str) -> Path:
    """The folder of a pipeline's data, given that folder, its parent or an installed package's name."""
    folder = Path(name)
    if not folder.is_dir():
        spec = importlib.util.find_spec(name) if name.isidentifier() else None
        if spec is None or spec.origin is None:
            raise AgreebaseError(
                f"The spaCy pipeline {name} is not installed. Run: python -m spacy download {name}"
            )
        folder = Path(spec.origin).parent
    for config in [folder / "config.cfg", *sorted(folder.glob("*/config.cfg"))]:
        if config.exists() and (config.parent / "meta.json").exists():
            return config.parent.resolve()
    raise AgreebaseError(f"{folder} is not a spaCy pipeline: it has no config.cfg and meta.json.")


@cache
def _pipeline(folder: Path) -> Any:
    import spacy

    pipeline = spacy.load(folder, exclude=["ner", "senter"])
    if not pipeline.has_pipe("parser"):
        raise AgreebaseError(f"The spaCy pipeline in {folder} has no parser.")
    _index_lemmas(pipeline)
    return pipeline


def _index_lemmas(pipeline: Any) -> None:
    """spaCy's lemmatizer looks each new word up in lists, which can take as long as parsing. Sets give the same."""
    lookups = (
        getattr(pipeline.get_pipe("lemmatizer"), "lookups", None)
        if pipeline.has_pipe("lemmatizer")
        else None
    )
    if lookups is not None and lookups.has_table("lemma_index"):
        index = lookups.get_table("lemma_index")
        for tag, lemmas in list(index.items()):
            index[tag] = frozenset(lemmas)


def _parse_chunk(folder: Path, texts: Sequence[str], path: Path) -> int:
    pipeline = _pipeline(folder)
    # Pipelines know the plain apostrophe and space best. Both swaps keep every character in its place.
    documents = [
        pipeline.make_doc("".join(" " if c.isspace() else c for c in t).replace("’", "'"))
        for t in texts
    ]
    for document in documents:
        for token in document[1:]:
            token.is_sent_start = False
    parsed = [
        _tokens(text, document)
        for text, document in zip(texts, pipeline.pipe(documents), strict=True)
    ]
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(parsed))
    partial.replace(path)
    return len(texts)


def _tokens(text: str, document: Any) -> list[Token]:
    words = [word for word in document if not word.is_space]
    positions = {word.i: position for position, word in enumerate(words, 1)}
    return [
        Token(
            positions[word.i],
            text[word.idx : word.idx + len(word)],
            word.idx,
            word.idx + len(word),
            word.lemma_ or None,
            word.pos_ or None,
            str(word.morph) or None,
            0 if word.head.i == word.i else positions.get(word.head.i, 0),
            _UD_RELATIONS.get(word.dep_, word.dep_),
        )
        for word in words
    ]
