"""Figures as SVG and PDF, and tables as CSV and LaTeX."""

import re
import zlib
from pathlib import Path
from typing import Any

import altair as alt
import polars as pl
import vl_convert

from agreebase.analyses.studies import Study
from agreebase.paths import FORMAT_OF_ENDING
from agreebase.reports.table_formats import to_csv
from agreebase.reports.tables import Table

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "·": r"\quad{}",
        "\n": " ",
        "\r": " ",
    }
    # After the \\ that ends a row, [ and * would be read as its options.
    | {"[": "{[}", "]": "{]}", "*": "{*}"}
)


def file_stem(name: str, study: Study | None) -> str:
    """Users' names reach a path only as letters and digits, with a checksum to keep them apart."""
    stem = name
    if study:
        plain = "-".join(part[:40] for part in (study.run, study.dataset, study.feature) if part)
        stem = f"{name[:80]}--{plain}-{zlib.crc32(repr((name, study)).encode()):08x}"
    return re.sub(r"[^A-Za-z0-9_-]+", "_", stem)


def write_figure(folder: Path, stem: str, specification: dict[str, Any]) -> None:
    svg = vl_convert.vegalite_to_svg(specification, allowed_base_urls=[])
    (folder / f"{stem}.svg").write_text(svg, "utf-8")
    (folder / f"{stem}.pdf").write_bytes(vl_convert.svg_to_pdf(svg))


def save_chart(chart: alt.TopLevelMixin, path: Path) -> None:
    """As the SVG, PNG, PDF or HTML that its name ends in. The page needs no network."""
    kind: Any = FORMAT_OF_ENDING[path.suffix.lower()]
    if kind == "html":
        # Altair's own page would run a user's text that closes its script.
        svg = vl_convert.vegalite_to_svg(chart.to_dict(), allowed_base_urls=[])
        path.write_text(
            f'<!doctype html>\n<meta charset="utf-8">\n<title>agreebase</title>\n{svg}\n', "utf-8"
        )
    else:
        chart.save(path, format=kind, scale_factor=3 if kind == "png" else 1)


def write_table(folder: Path, stem: str, table: Table, *, raw: bool) -> None:
    (folder / f"{stem}.csv").write_text(
        to_csv(pl.DataFrame(table.result.rows, infer_schema_length=None), raw=raw),
        "utf-8",
        newline="",
    )
    (folder / f"{stem}.tex").write_text(to_latex(table.header, table.cells), "utf-8")


def to_latex(header: list[str], rows: list[list[str]]) -> str:
    def line(cells: list[str]) -> str:
        return " & ".join(cell.translate(_LATEX) for cell in cells) + r" \\"

    lines = [rf"\begin{{tabular}}{{{'l' * len(header)}}}", r"\hline", line(header), r"\hline"]
    lines += [*map(line, rows), r"\hline"]
    if any("the paper*" in cell for row in (header, *rows) for cell in row):
        lines.append(
            rf"\multicolumn{{{len(header)}}}{{l}}{{* Another model and another dataset.}} \\"
        )
    return "\n".join([*lines, r"\end{tabular}", ""])
