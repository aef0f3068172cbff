"""`nonce`: other content words of the same tags and features, after Gulordava et al. (2018)."""

import random
from collections.abc import Iterator
from dataclasses import replace

from agreebase.ingest.derived.base import CannotDeriveError, Deriver, Stimulus
from agreebase.ingest.derived.knowledge import Lexeme, has_determiner, is_content_word
from agreebase.ingest.derived.rewriting import rewritten, with_form, with_target
from agreebase.ingest.languages.elision import onset_of_slot
from agreebase.ingest.languages.morphology import analyse, fits
from agreebase.ingest.languages.nominals import WITH_ARTICLES
from agreebase.ingest.phenomena.base import WrongForm
from agreebase.records import NO_WRONG_FORM, Sentence, Skip, Token

_MOST_FAILED_DRAWS = 40
_OF_SET_PHRASES = ("fixed", "flat", "goeswith")


class Nonce(Deriver):
    """Draws each content word anew, from the words of the source and of any treebank given.

    A new word begins as the old one did, with a vowel or not, so that no elision changes. A word
    with no sure replacement stays, but the controller and the target may not, if they are content
    words. The new item is one that `add` would take.
    """

    needs = "tags"

    def variants(self, source: Stimulus) -> Iterator[Stimulus]:
        pools = self._pools(source)
        draws = self.draws(source)
        seen = set()
        n_failed = 0
        reason = "too few words have the same tags"
        while n_failed < _MOST_FAILED_DRAWS:
            sentence = rewritten(source.sentence, _drawn(pools, draws), self.knowledge)
            variant = self._with_wrong_form(source, sentence)
            if isinstance(variant, Skip) or sentence.text in seen:
                n_failed += 1
                reason = variant.reason if isinstance(variant, Skip) else reason
            else:
                n_failed = 0
                seen.add(sentence.text)
                yield variant
        raise CannotDeriveError(reason)

    def _pools(self, source: Stimulus) -> dict[Token, list[Lexeme]]:
        """Return what may replace each word that can be replaced."""
        item = source.item
        target_words = range(source.target.position, (item.target_end_position or 0) + 1)
        can_inflect = source.controller and item.feature and len(target_words) == 1
        pools = {}
        for word in filter(is_content_word, source.sentence.tokens):
            if word.position in target_words and not can_inflect:
                continue
            if word.position == item.auxiliary_position:
                continue
            # That these two agree confirms their tags.
            is_confirmed = word in (source.controller, source.target)
            if not (is_confirmed or self.knowledge.is_surely_tagged(word)):
                continue
            pool = self._pool(source.sentence, word)
            if word == source.target and self.knowledge.is_parsed:
                # A parser's tags do not show that a verb takes an object, or even that it is one.
                seen_as_targets = self.knowledge.targets[item.phenomenon]
                pool = [lexeme for lexeme in pool if lexeme.form in seen_as_targets]
            if pool:
                pools[word] = pool
            elif is_confirmed:
                role = "target" if word == source.target else "controller"
                raise CannotDeriveError(f"no other word surely fits the {role}'s place", word)
        if not pools:
            raise CannotDeriveError("it has no content word that can be replaced")
        return pools

    def _pool(self, sentence: Sentence, word: Token) -> list[Lexeme]:
        previous = sentence.word(word.position - 1).form if word.position > 1 else ""
        begins = onset_of_slot(self.language, previous, word.form)
        if not begins or not self._is_free(sentence, word):
            return []
        pool = self.knowledge.words_like(sentence, word, begins)
        return [lexeme for lexeme in pool if lexeme.form != word.form.lower()]

    def _is_free(self, sentence: Sentence, word: Token) -> bool:
        """Return whether a word's tags fit its place, and nothing depends on which word it is."""
        before = sentence.text[: word.char_start][-1:]
        after = sentence.text[word.char_end :][:1]
        if sentence.text[word.char_start : word.char_end] != word.form:
            return False
        if before == "-" or before.isalnum() or after in ("-", "'", "’") or after.isalnum():
            return False
        if self._may_be_mistagged(sentence, word):
            return False
        if word.relation in _OF_SET_PHRASES or sentence.dependents(word, *_OF_SET_PHRASES):
            return False
        if any(other.deprel == "compound:prt" for other in sentence.dependents(word, "compound")):
            return False
        modifiers = sentence.dependents(word, "det", "amod")
        if word.relation == "amod" and word.head:
            modifiers.append(sentence.word(word.head))
        marks = analyse(word.feats).marks
        if not all(fits(analyse(other.feats).marks, marks) for other in modifiers):
            return False
        # Avoir besoin, take place.
        is_bare = word.upos == "NOUN" and word.value("number") == "Sing" and not modifiers
        return not (is_bare and word.relation == "obj" and self.language in WITH_ARTICLES)

    def _may_be_mistagged(self, sentence: Sentence, word: Token) -> bool:
        """Return whether a word is of a kind whose tags are often wrong, or say too little."""
        if word.upos == "PROPN":
            return self.knowledge.is_parsed or has_determiner(sentence, word)
        if word.position > 1 and word.form[0].isupper() and self.language != "de":
            return True
        if word.upos == "NOUN" and self.knowledge.is_parsed and self.language in WITH_ARTICLES:
            return not has_determiner(sentence, word)
        return False

    def _with_wrong_form(self, source: Stimulus, sentence: Sentence) -> Stimulus | Skip:
        item = source.item
        unchanged = with_target(source, sentence, item.wrong_form or "")
        if not (source.controller and item.feature):
            return unchanged
        found = self.knowledge.contrast(sentence, item)
        if unchanged.item.correct_form == item.correct_form:
            # Its wrong form is known. The new controller may still take either form.
            is_new_doubt = isinstance(found, Skip) and found.reason != NO_WRONG_FORM
            if is_new_doubt and found != self.knowledge.contrast(source.sentence, item):
                return found if isinstance(found, Skip) else unchanged
            return unchanged
        if isinstance(found, Skip):
            return found
        value, wrong_form = found
        if item.value not in (None, value):
            return Skip("the target's tags do not have the item's value")
        if isinstance(found, WrongForm):
            source = source._replace(item=replace(item, wrong_value=found.wrong_value))
        return with_target(source, sentence, wrong_form)


def _drawn(pools: dict[Token, list[Lexeme]], draws: random.Random) -> dict[int, Token]:
    """Draw a word for each place. None is drawn twice, unless its place has no other."""
    words = {}
    taken = set()
    for word, pool in pools.items():
        first = int(draws.random() * len(pool))
        in_turn = (pool[(first + step) % len(pool)] for step in range(len(pool)))
        lexeme = next((one for one in in_turn if one.form not in taken), pool[first])
        taken.add(lexeme.form)
        words[word.position] = with_form(word, lexeme.form)._replace(lemma=lexeme.lemma)
    return words
