"""Any language of Universal Dependencies: the keys to the cabinet are here."""

from agreebase.ingest.phenomena.declarations import built_in
from agreebase.ingest.phenomena.declared import Declared


class SubjectVerb(Declared):
    """The declaration as a class, for programs that subclass it."""

    declaration = built_in()["subject-verb"]
