"""Signs that a parser's object relative is something else, or has another antecedent."""

from agreebase.ingest.phenomena.base import Link
from agreebase.records import Sentence


def doubt(sentence: Sentence, link: Link) -> str | None:
    return None
