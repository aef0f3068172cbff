"""From a template to a CSV file of stimuli, which declares its own design."""

import csv
import hashlib
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from agreebase.datasets import FACTORS_COLUMN, GRAMMATICALITY, READ_INTO_ITEMS, WITHIN_COLUMN
from agreebase.diagnostics import Diagnostic, Option
from agreebase.errors import AgreebaseError, InputError
from agreebase.ingest.generator.templates.faults import TemplateError
from agreebase.ingest.generator.templates.filling import Filling, NoWordLeftError
from agreebase.ingest.generator.templates.frames import Frames
from agreebase.ingest.generator.templates.marking import Stimulus, stimuli_of
from agreebase.ingest.generator.templates.template import Template, read_template
from agreebase.ingest.readers.roles import ID_COLUMNS, SENTENCE_COLUMNS
from agreebase.ingest.readers.tags import CHECKSUM_COLUMN, TAGS_COLUMN
from agreebase.outputs import write_whole
from agreebase.paths import require_ending
from agreebase.progress import Progress

USUAL_N_ITEMS = 1000

_FRAME = "frame"
_CONSTRUCTION = "construction"
_DEPENDENCY = "dependency"
"""The factor that tells a sentence's targets apart."""
_TAKEN_NAMES = {
    *(_FRAME, _CONSTRUCTION, _DEPENDENCY, FACTORS_COLUMN, WITHIN_COLUMN),
    *("run", "model", "dataset", "family", "step", GRAMMATICALITY),
    *(*ID_COLUMNS, *SENTENCE_COLUMNS, *READ_INTO_ITEMS),
    *("wrong_value", TAGS_COLUMN, CHECKSUM_COLUMN),
}
_MOST_DROPPED_IN_A_ROW = 20_000
_STARTS_OF_FORMULAS = ("=", "+", "-", "@")
_CHECKSUM = re.compile(rb"sha256-[0-9a-f]{16}(?=\r\n)")


class _Frame(NamedTuple):
    """A frame's items, and its name, which is its words: so it means the same in any file."""

    name: str
    stimuli: list[Stimulus]


def write_table(
    template_path: Path, path: Path, n_items: int | None, seed: int, progress: Progress
) -> None:
    """Write whole frames of a template. The arguments are those of `generate`."""
    require_ending(path, "csv")
    _refuse_edited_file(path)
    try:
        template = read_template(template_path)
        factors = _factors(template)
        frames = _draw(template, template_path, n_items, seed, progress)
        rows = [_row(template, factors, frame, one) for frame in frames for one in frame.stimuli]
    except TemplateError as error:
        raise InputError(template_path, None, str(error), code=error.code) from None
    write_whole(path, _as_csv(rows))
    summary = f"{len(rows):,} items: {len(frames):,} frames of {template.n_items_per_frame:,}"
    if factors:
        summary += f", by {' × '.join(factors)}"
    progress.note(Diagnostic(summary, code="generated-frames"))


def _factors(template: Template) -> list[str]:
    """Return the design's factors: the template's own, the construction and the target."""
    for factor in template.factors:
        if factor in _TAKEN_NAMES:
            cause = "a column of this name means something else, so give the factor another"
            raise TemplateError(f"factors.{factor}", cause, code="bad-name")
    factors = list(template.factors)
    if len(template.constructions) > 1:
        factors.insert(0, _CONSTRUCTION)
    if any(len(construction.targets) > 1 for construction in template.constructions):
        factors.append(_DEPENDENCY)
    return factors


def _draw(
    template: Template, path: Path, n_items: int | None, seed: int, progress: Progress
) -> list[_Frame]:
    """Return as many frames as `n_items` holds. With None, the lists may give fewer."""
    size = template.n_items_per_frame
    n_frames = n_items // size if n_items else max(USUAL_N_ITEMS // size, 1)
    if n_frames == 0:
        cause = f"each frame has {size:,} items, so "
        raise InputError(
            path, None, cause, Option("n_items"), " must be that or more", code="too-few-items"
        )
    frames = []
    with progress.task("generating", n_frames * size, "items") as advance:
        for frame in _distinct_frames(template, seed):
            frames.append(frame)
            advance(size)
            if len(frames) == n_frames:
                return frames
    if n_items:
        raise InputError(
            path,
            None,
            f"its words gave only {len(frames):,} frames that share no sentence, where "
            f"{n_items:,} items need {n_frames:,}. Lengthen its lists, or give ",
            Option("n_items", len(frames) * size),
            code="too-few-frames",
        )
    return frames


def _distinct_frames(template: Template, seed: int) -> Iterator[_Frame]:
    """Yield frames while there are any. No two share a sentence, so each is a cluster."""
    frames = Frames(seed)
    seen: set[str] = set()
    obstacle = None
    n_dropped = 0
    while not frames.is_exhausted and n_dropped < _MOST_DROPPED_IN_A_ROW:
        try:
            stimuli = _new_stimuli(template, frames, seen)
        except NoWordLeftError as error:
            obstacle = error
            stimuli = []
        if not stimuli:
            frames.drop()
            n_dropped += 1
            continue
        _require_distinct_cells(stimuli)
        seen.update(stimulus.text for stimulus in stimuli)
        yield _Frame(_name(template, frames), stimuli)
        frames.keep()
        n_dropped = 0
    if obstacle and not seen:
        raise obstacle


def _new_stimuli(template: Template, frames: Frames, seen: set[str]) -> list[Stimulus]:
    """Draw a frame's items in the order of its cells, or none if a sentence has been seen."""
    cells = template.cells
    of_cells = {}
    # The constructions with the fewest slots repeat first, and show it after the fewest choices.
    for index in sorted(range(len(cells)), key=lambda index: len(cells[index].construction.slots)):
        of_cells[index] = list(stimuli_of(Filling(template, cells[index], frames)))
        if of_cells[index][0].text in seen:
            return []
    return [stimulus for index in sorted(of_cells) for stimulus in of_cells[index]]


def _require_distinct_cells(stimuli: Sequence[Stimulus]) -> None:
    first_of: dict[str, Stimulus] = {}
    for stimulus in stimuli:
        first = first_of.setdefault(stimulus.marked, stimulus)
        if first is not stimulus:
            cause = f"“{stimulus.text}” is also the sentence of {first.cell.place}"
            raise TemplateError(stimulus.cell.place, cause, code="cells-alike")


def _name(template: Template, frames: Frames) -> str:
    """Return the choices of the frame at hand, but for those from a list of one word."""
    chosen = []
    for question, answer in frames.answers.items():
        if question.feature or len(template.lists[question.words].lexemes) > 1:
            chosen.append(answer)
    return "/".join(chosen) or "only"


def _row(
    template: Template, factors: Sequence[str], frame: _Frame, stimulus: Stimulus
) -> dict[str, str]:
    cell = stimulus.cell
    levels = {_CONSTRUCTION: cell.construction.name, _DEPENDENCY: stimulus.slot, **cell.levels}
    row = {
        "sentence": stimulus.marked,
        **{factor: levels.get(factor, "") for factor in factors},
        _FRAME: frame.name,
        "value": stimulus.value,
        "wrong_value": stimulus.wrong_value,
        "feature": template.feature,
        "phenomenon": template.phenomenon or "",
        FACTORS_COLUMN: ", ".join(factors),
        WITHIN_COLUMN: _FRAME,
        TAGS_COLUMN: stimulus.tags,
    }
    for column, text in row.items():
        if text.startswith(_STARTS_OF_FORMULAS):
            cause = f"a spreadsheet would run {text!r}, its {column}, as a formula"
            raise TemplateError(cell.place, f"{cause}. Start it otherwise", code="like-a-formula")
    return row


def _as_csv(rows: Sequence[dict[str, str]]) -> bytes:
    """Return the file. Its first row ends in the checksum of all the rest."""
    text = io.StringIO()
    writer = csv.DictWriter(text, [*rows[0], CHECKSUM_COLUMN])
    writer.writeheader()
    writer.writerows(rows)
    # Excel takes a file for UTF-8 only if it starts with a byte-order mark.
    content = text.getvalue().encode("utf-8-sig")
    header, first_row, others = content.split(b"\r\n", 2)
    return b"\r\n".join([header, first_row + _checksum(content), others])


def _checksum(content: bytes) -> bytes:
    return f"sha256-{hashlib.sha256(content).hexdigest()[:16]}".encode()


def _refuse_edited_file(path: Path) -> None:
    """Let a file be replaced only if it is just as `generate` wrote it."""
    if not path.is_file() or not path.stat().st_size:
        return
    content = path.read_bytes()
    stated = _CHECKSUM.search(content)
    if not stated or stated[0] != _checksum(_CHECKSUM.sub(b"", content, count=1)):
        raise AgreebaseError(
            f"{path} exists, and was not made by `generate` or has been edited since. "
            "Choose another name.",
            code="foreign-file",
        )
