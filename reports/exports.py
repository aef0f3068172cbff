"""Charts as pictures, and the names of their files. Nothing here needs a network."""

import re
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import vl_convert

from agreebase.analyses.studies import Study
from agreebase.outputs import Outputs

if TYPE_CHECKING:
    import altair as alt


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
