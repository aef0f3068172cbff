"""Tables for a paper, each of which fits the text of an A4 article.

    table = PaperTable("Accuracy", ["run", "accuracy"], [["gpt2", "95.2% [93.0, 96.8]"]])
    to_latex(table), to_word(table)

`table.py` has the content. `layout.py` fits it to the page, by the widths of `measuring.py`.
`latex.py` and `word.py` write that layout out.
"""

from collections.abc import Callable

from agreebase.reports.paper.latex import to_latex
from agreebase.reports.paper.table import PaperTable, of_frame
from agreebase.reports.paper.word import to_word

WRITERS: dict[str, Callable[[PaperTable], str | bytes]] = {"tex": to_latex, "docx": to_word}
"""What gives the content of a file, by its ending."""

__all__ = ["WRITERS", "PaperTable", "of_frame", "to_latex", "to_word"]
