"""What each probe analysis needs of a study's items."""

from collections.abc import Sequence

from agreebase.analyses.needs import TOO_FEW_ITEMS, StudyItems, check_regions, check_values
from agreebase.analyses.probes.cells import PAPER_PATTERNS, has_paper_patterns
from agreebase.analyses.probes.sampling import MIN_WORDS
from agreebase.diagnostics import Diagnostic, Option


def check_probe(
    items: StudyItems, analysis: str, patterns: Sequence[str] = ()
) -> Diagnostic | None:
    """Check whether an analysis could fit any probe on a study, once its vectors are stored.

    Args:
        items: The study's items.
        analysis: One of `ProbeName`.
        patterns: As for `probe`.

    Returns:
        The reason why it could not, or None. Words that the user chooses, by SQL or by a pattern,
        are not counted here: a cell with too few of them is stored with that status.
    """
    if analysis == "custom":
        return None
    if obstacle := check_regions(items) or check_values(items.with_context["value"]):
        return obstacle
    if analysis == "patterns":
        return None if patterns else _check_default_patterns(items)
    return TOO_FEW_ITEMS if items.with_context["n_context"].sum() < MIN_WORDS else None


def _check_default_patterns(items: StudyItems) -> Diagnostic | None:
    patterns = items.with_context["pattern"].drop_nulls()
    if patterns.is_empty():
        return Diagnostic(
            "Its items have no pattern, since their words have no parts of speech. ",
            Option("parser"),
            " gives them some.",
            code="no-pattern",
        )
    wanted = "any one pattern"
    if has_paper_patterns(items.study):
        wanted = "one of the paper's patterns"
        patterns = patterns.filter(patterns.is_in(list(PAPER_PATTERNS)))
    if max(patterns.unique_counts(), default=0) < MIN_WORDS:
        return Diagnostic(f"Too few of its items have {wanted}.", code="rare-patterns")
    return None
