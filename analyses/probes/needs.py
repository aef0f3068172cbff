"""What each probe analysis needs of a study's items."""

from agreebase.analyses.needs import ONE_VALUE, TOO_FEW_ITEMS, StudyItems, check_regions
from agreebase.analyses.probes.cells import PAPER_PATTERNS
from agreebase.analyses.probes.sampling import MIN_WORDS
from agreebase.diagnostics import Diagnostic, Option


def check_probe(items: StudyItems, analysis: str) -> Diagnostic | None:
    """Return why an analysis could fit no probe on a study, or None if it could."""
    if obstacle := check_regions(items):
        return obstacle
    usable = items.with_context
    if usable["value"].n_unique() < 2:
        return ONE_VALUE
    if analysis != "patterns":
        return TOO_FEW_ITEMS if usable["n_context"].sum() < MIN_WORDS else None
    patterns = usable["pattern"].drop_nulls()
    if patterns.is_empty():
        return Diagnostic(
            "Its items have no pattern, since their words have no parts of speech. ",
            Option("parser"),
            " gives them some.",
            code="no-pattern",
        )
    which = "any one pattern"
    if items.study.phenomenon == "object-participle":
        which = "one of the paper's patterns"
        patterns = patterns.filter(patterns.is_in(list(PAPER_PATTERNS)))
    if max(patterns.unique_counts(), default=0) < MIN_WORDS:
        return Diagnostic(f"Too few of its items have {which}.", code="rare-patterns")
    return None
