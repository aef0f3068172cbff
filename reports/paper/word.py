"""A table as a Word document.

Its few parts are filled in from `templates/word/`. They come to two kilobytes, so that a report can
hold the file of each of its tables, and one table always gives the same bytes.
"""

import functools
import io
import zipfile

import jinja2

from agreebase.reports.paper.layout import GAP, lay_out
from agreebase.reports.paper.table import PaperTable

_TEMPLATE_OF_PART = {
    "[Content_Types].xml": "types.xml",
    "_rels/.rels": "relationships.xml",
    "word/document.xml": "document.xml",
}
_TWIPS_IN_EM = 232
"""A layout then fills A4 within margins of 25 mm, which leaves room to spare for type of 10 pt."""
_BLANKS = str.maketrans(
    {
        **dict.fromkeys("0e+−", "\N{FIGURE SPACE}"),
        **dict.fromkeys(".,", "\N{PUNCTUATION SPACE}"),
        "%": "\N{FIGURE SPACE}\N{THREE-PER-EM SPACE}",
    }
)
"""The spaces that are as wide as the characters of a figure."""


def to_word(table: PaperTable) -> bytes:
    """Return the content of a .docx file that has a table, with its caption and its notes."""
    layout = lay_out(table)
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for part, name in _TEMPLATE_OF_PART.items():
            text = _templates().get_template(name).render(layout=layout, gap=GAP)
            archive.writestr(zipfile.ZipInfo(part), text, zipfile.ZIP_DEFLATED)
    return file.getvalue()


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("agreebase.reports", "templates/word"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["twips"] = lambda ems: round(ems * _TWIPS_IN_EM)
    environment.filters["blanks"] = lambda padding: padding.translate(_BLANKS)
    return environment
