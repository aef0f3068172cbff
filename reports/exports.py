"""Charts as pictures, and tables as LaTeX. Nothing here needs a network."""

import re
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import vl_convert

from agreebase.analyses.studies import Study
from agreebase.display import printable
from agreebase.outputs import Outputs

if TYPE_CHECKING:
    import altair as alt

_LATEX_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "·": r"\quad{}",
        "\n": " ",
        # After the \\ that ends a row, [ and * would be read as its options.
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
    }
)


def file_stem(name: str, study: Study | None) -> str:
    """Return the name of the files, and the id on the page, of a study's chart or table.

    Users' names reach a path only as letters and digits, with a checksum to keep them apart.
    """
    stem = name
    if study:
        plain = "-".join(part[:40] for part in (study.run, study.dataset, study.feature) if part)
        checksum = zlib.crc32(repr((name, study)).encode())
        stem = f"{name[:80]}--{plain}-{checksum:08x}"
    return re.sub(r"[^A-Za-z0-9_-]+", "_", stem)


def write_figure(outputs: Outputs, folder: Path, stem: str, specification: dict[str, Any]) -> None:
    """Draw a Vega-Lite specification as `stem.svg` and `stem.pdf` in a folder."""
    svg = vl_convert.vegalite_to_svg(specification, allowed_base_urls=[])
    outputs.write(folder / f"{stem}.svg", svg)
    outputs.write(folder / f"{stem}.pdf", vl_convert.svg_to_pdf(svg))


def chart_file(chart: "alt.TopLevelMixin", kind: str) -> str | bytes:
    """Return the content of a file that holds a chart as svg, png, pdf or html."""
    svg = vl_convert.vegalite_to_svg(chart.to_dict(), allowed_base_urls=[])
    if kind == "png":
        return vl_convert.svg_to_png(svg, scale=3)
    if kind == "pdf":
        return vl_convert.svg_to_pdf(svg)
    if kind == "svg":
        return svg
    # Altair's own page would run a user's text that closes its script.
    head = '<!doctype html>\n<meta charset="utf-8">\n<title>agreebase</title>\n'
    return f"{head}{svg}\n"


def to_latex(header: list[str], rows: list[list[str]], *, cites_paper: bool = False) -> str:
    """Return a `tabular` that needs no package, with all its text escaped.

    Args:
        header: The columns' headings.
        rows: The text of each row's cells.
        cites_paper: Whether to end with the footnote on the paper's figures.
    """
    alignment = "l" * len(header)
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", _latex_row(header), r"\hline"]
    lines += [_latex_row(row) for row in rows]
    lines.append(r"\hline")
    if cites_paper:
        footnote = "* Another model and another dataset."
        lines.append(rf"\multicolumn{{{len(header)}}}{{l}}{{{footnote}}} \\")
    return "\n".join([*lines, r"\end{tabular}", ""])


def _latex_text(text: str) -> str:
    return printable(re.sub(r"\r\n?|\t", " ", text)).translate(_LATEX_ESCAPES)


def _latex_row(cells: list[str]) -> str:
    return " & ".join(_latex_text(cell) for cell in cells) + r" \\"
