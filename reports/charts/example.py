"""One item, drawn as in the paper's Figure 1."""

from dataclasses import dataclass
from typing import Any

import altair as alt

from agreebase.database.sqltext import internal_sql
from agreebase.reports.charts.plots import ChartFunction, Plot, need_rows
from agreebase.reports.charts.shapes import FAINT_INK, INK, REGION_COLOURS
from agreebase.reports.study_results import StudyResults

_CHARACTER, _GAP = 8, 12
_LINKS = {"controller": "agreement", "relativizer": None, "auxiliary": None}


@dataclass(frozen=True)
class Sentence:
    """Words side by side, with an arc from some of them to the target."""

    width: float
    arcs: tuple[tuple[float, float, str], ...]
    """Each as its start, its end and its name."""

    def layers(self) -> list[Any]:
        def across(field: str) -> alt.X:
            return alt.X(
                f"{field}:Q", axis=None, scale=alt.Scale(domain=[0, self.width], nice=False)
            )

        words, up = (
            alt.Chart().encode(tooltip=["label:N", "text:N"]),
            alt.Y("y:Q", axis=None, scale=None),
        )
        colours = alt.Scale(domain=list(REGION_COLOURS), range=list(REGION_COLOURS.values()))
        region = alt.Color("series:N", scale=colours, legend=alt.Legend(title=None, columns=4))
        layers = [
            words.mark_rect(opacity=0.3, y=72, y2=98).encode(
                x=across("left"), x2="right", color=region
            ),
            words.mark_text(fontSize=14, y=86, color=INK).encode(
                x=across("middle"), text="label:N"
            ),
            words.mark_text(fontSize=10, y=108, color=FAINT_INK).encode(
                x=across("middle"), text="text:N"
            ),
        ]
        first = alt.Chart().transform_filter("datum.left == 0")
        for level, (start, end, name) in enumerate(self.arcs):
            end, top = end + 6 - 6 * level, 14 + 19 * level
            corners = first.transform_calculate(
                x=str([start, start, end, end]), y=str([70, top, top, 70]), order="[0, 1, 2, 3]"
            )
            line = corners.transform_flatten(["x", "y", "order"]).mark_line(
                color=FAINT_INK, strokeWidth=1
            )
            label = first.transform_calculate(x=str((start + end) / 2), y=str(top - 7))
            layers.append(line.encode(x=across("x"), y=up, order="order:Q"))
            layers.append(
                label.mark_text(fontSize=10, color=INK, text=name).encode(x=across("x"), y=up)
            )
        return layers


@ChartFunction
def example_item(results: StudyResults) -> Plot:
    """A short item of the study, with an attractor if there is one."""
    sql = internal_sql("example_item", study=results.study.sql())
    rows, points, width = need_rows(results.warehouse.query(sql).to_dicts()), [], 0
    for row in rows:
        part = row["role"] or "attractor" * bool(row["is_attractor"])
        size = max(len(row["form"]) * _CHARACTER, len(part) * 5) + _GAP
        edges = {"left": width, "middle": width + size / 2, "right": (width := width + size)}
        points.append({"label": row["form"], "text": part, "series": row["region"], **edges})
    roles = {
        row["role"]: (own["middle"], row["deprel"])
        for row, own in reversed(list(zip(rows, points, strict=True)))
    }
    arcs = tuple(
        (roles[role][0], roles["target"][0], name or roles[role][1] or "")
        for role, name in _LINKS.items()
        if role in roles
    )
    note = f"The model should prefer the target to “{rows[0]['wrong_form']}”."
    return Plot(Sentence(width, arcs), points, "What is an item?", note, sql, 116, width=width)
