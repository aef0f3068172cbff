"""One item, drawn as in the paper's Figure 1."""

import altair as alt
import polars as pl

from agreebase.database.sqltext import internal_sql
from agreebase.reports.charts import marks
from agreebase.reports.charts.marks import Chart, ChartFunction, finished, need_rows
from agreebase.reports.study_results import StudyResults

_CHARACTER, _GAP = 8, 12
_LINKS = [("controller", "target", "agreement"), ("relativizer", "target", None), ("auxiliary", "target", None)]


@ChartFunction
def example_item(results: StudyResults) -> Chart:
    """A short item of the study, with an attractor if there is one."""
    result = results.query(internal_sql("example_item", study=results.study.sql()))
    part = pl.coalesce("role", pl.when("is_attractor").then(pl.lit("attractor")), pl.lit(""))
    size = pl.max_horizontal(pl.col("form").str.len_chars() * _CHARACTER, part.str.len_chars() * 5) + _GAP
    rows = need_rows(result).with_columns(
        part=part, right=size.cum_sum(), left=size.cum_sum() - size, middle=size.cum_sum() - size / 2
    )
    width = max(rows["right"])

    def across(field: str) -> alt.X:
        return alt.X(f"{field}:Q", axis=None, scale=alt.Scale(domain=[0, width], nice=False))

    def up(field: str) -> alt.Y:
        return alt.Y(f"{field}:Q", axis=None, scale=None)

    words = marks.base(rows)
    colours = alt.Scale(domain=list(marks.REGION_COLOURS), range=list(marks.REGION_COLOURS.values()))
    legend = alt.Legend(title=None, columns=4)
    layers = [
        words.mark_rect(opacity=0.3, y=72, y2=98).encode(
            x=across("left"), x2="right", color=alt.Color("region:N", scale=colours, legend=legend)
        ),
        words.mark_text(fontSize=14, y=86).encode(x=across("middle"), text="form:N"),
        words.mark_text(fontSize=10, y=108, color="#444444").encode(x=across("middle"), text="part:N"),
    ]
    roles = {row["role"]: row for row in reversed(rows.to_dicts()) if row["role"]}
    for level, (first, last, name) in enumerate(link for link in _LINKS if link[0] in roles):
        start, end, top = roles[first]["middle"], roles[last]["middle"] + 6 - 6 * level, 14 + 19 * level
        corners = [
            {"order": at, "x": x, "y": y}
            for at, (x, y) in enumerate([(start, 70), (start, top), (end, top), (end, 70)])
        ]
        label = [{"x": (start + end) / 2, "y": top - 7, "name": name or roles[first]["deprel"] or ""}]
        layers.append(
            alt.Chart(alt.InlineData(values=corners))
            .mark_line(color="#444444", strokeWidth=1)
            .encode(x=across("x"), y=up("y"), order="order:Q")
        )
        layers.append(
            alt.Chart(alt.InlineData(values=label))
            .mark_text(fontSize=10)
            .encode(x=across("x"), y=up("y"), text="name:N")
        )
    note = f"The model should prefer the target to “{rows['wrong_form'][0]}”."
    return finished(layers, result, "Figure 1: one item", note, 116, width, is_wide=True)
