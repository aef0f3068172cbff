"""French: les amis que mon père a rencontrés."""

from agreebase.ingest.phenomena.base import Link
from agreebase.ingest.phenomena.declarations import built_in
from agreebase.ingest.phenomena.declared import Declared
from agreebase.ingest.phenomena.object_participle_doubts import doubt
from agreebase.records import Sentence


class ObjectParticiple(Declared):
    declaration = built_in()["object-participle"]

    def doubt(self, sentence: Sentence, link: Link) -> str | None:
        return doubt(sentence, link)
