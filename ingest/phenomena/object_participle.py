"""French: les amis que mon père a rencontrés."""

from collections.abc import Iterator
from dataclasses import replace

from agreebase.ingest.languages import french_participles
from agreebase.ingest.languages.paradigms import Paradigms
from agreebase.ingest.phenomena.base import Link
from agreebase.ingest.phenomena.declarations import built_in
from agreebase.ingest.phenomena.declared import Declared
from agreebase.ingest.phenomena.object_participle_antecedents import antecedent, first_relativizer
from agreebase.ingest.phenomena.object_participle_clauses import (
    PARTICIPLE_TAGS,
    Clause,
    compound_clauses,
    is_one_clause,
)
from agreebase.ingest.phenomena.object_participle_doubts import doubt
from agreebase.records import Item, PassedOver, Sentence, Skip

_NOT_IN_TREE = "the tree does not make que the object of a relative clause"
_WORDS_QUOTED_BEFORE_QUE = 5


class ObjectParticiple(Declared):
    """Beside what the tree shows, it accounts for each que … avoir … participle, and mends a parser's mistakes."""

    declaration = built_in()["object-participle"]

    def doubt(self, sentence: Sentence, link: Link) -> str | None:
        return doubt(sentence, link)

    def extract(
        self, sentence: Sentence, feature: str, paradigms: Paradigms, *, is_parsed: bool = False
    ) -> Iterator[Item | Skip]:
        def finding(link: Link) -> Item | Skip:
            own = self._finding(sentence, link, feature, paradigms, is_parsed=is_parsed)
            return (
                replace(own, pattern=_pattern(sentence, link))
                if is_parsed and isinstance(own, Item)
                else own
            )

        clauses = {clause.participle.position: clause for clause in compound_clauses(sentence)}
        for target in sentence.tokens:
            link, clause = self.link(sentence, target), clauses.get(target.position)
            found = finding(link) if link else None
            if clause and not isinstance(found, Item):
                other = _recover(sentence, clause)
                if isinstance(other, Link) and is_parsed:
                    recovered = finding(other)
                    found = recovered if isinstance(recovered, Item) else found or recovered
                else:
                    reason = other if isinstance(other, str) else _NOT_IN_TREE
                    found = found or PassedOver(reason, _quoted(sentence, clause))
            if found:
                yield found


def _recover(sentence: Sentence, clause: Clause) -> Link | str:
    """The link that the words show, or why they show none."""
    que, auxiliary, participle = clause
    if not is_one_clause(sentence, clause):
        return "que opens another clause than the participle's"
    if participle.upos not in PARTICIPLE_TAGS:
        return "the participle is tagged as another kind of word"
    if french_participles.is_invariable(participle.form):
        return french_participles.INVARIABLE
    noun = antecedent(sentence, first_relativizer(sentence, que) or que, participle)
    if isinstance(noun, str):
        return noun
    return Link(noun, participle, que, auxiliary, is_recovered=True)


def _pattern(sentence: Sentence, link: Link) -> str | None:
    """The tags from antecedent to participle. Que, avoir and the participle have the tags of their roles."""
    known = {link.relativizer: "PRON", link.auxiliary: "AUX", link.target: "VERB"}
    words = sentence.tokens[link.controller.position - 1 : link.target.position]
    tags = [known.get(word) or word.upos or "" for word in words]
    return " ".join(tags) if all(tags) else None


def _quoted(sentence: Sentence, clause: Clause) -> str:
    first, last = max(1, clause.que.position - _WORDS_QUOTED_BEFORE_QUE), clause.participle.position
    return f"{sentence.text[slice(*sentence.span(first, last))]} (word {last})"
