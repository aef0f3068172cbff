"""What is the model asked?

This section explains the terms, draws one item as the paper's Figure 1 does, and says what the
datasets hold.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import altair as alt

from agreebase.database.sqltext import internal_sql
from agreebase.reports.data import QueryCache, StudyResults
from agreebase.reports.plots import ChartFunction, Plot, need_rows
from agreebase.reports.sections import Panel, Section, html, sources
from agreebase.reports.shapes import FAINT_INK, INK, REGION_COLOURS

_INTRODUCTION = """
<p>An <em>item</em> is one agreement in one sentence. The model reads the sentence up to the target,
and the margin is the log-probability of the correct form minus that of the wrong one, in nats.
Where that would be unfair to some items, as when what decides the form may come after it, the
margin compares the two <em>whole sentences</em>. The controller's <em>group</em> is the controller
with its determiners and modifiers. A <em>relativizer</em> is a word such as <i>que</i> or
<i>that</i>. The words before the controller are the <em>prefix</em>, those from it up to the target
the <em>context</em>, and those after the target the <em>suffix</em>.</p>
{% for sees_suffix, runs in masked | groupby("sees_suffix") %}
<p>{{ in_words(runs | map(attribute="run") | list) }}
{{ "is a masked model. It reads" if runs | length == 1 else "are masked models. Each reads" }}
{{ "the whole sentence" if sees_suffix else "the sentence up to the target" }} with the target
masked, and its vectors are taken with the target as one mask token.</p>
{% endfor %}
"""

# In pixels.
_FORM_CHARACTER = 8
_ROLE_CHARACTER = 5
_WORD_PADDING = 12

_LINKED_ROLES = ("controller", "relativizer", "auxiliary")


class _Arc(NamedTuple):
    start: float
    end: float
    name: str


@dataclass(frozen=True)
class _Sentence:
    """The shape of words side by side, with an arc from some of them to the target."""

    width: float
    arcs: tuple[_Arc, ...]

    def layers(self) -> list[Any]:
        words = alt.Chart().encode(tooltip=["label:N", "text:N"])
        colours = alt.Scale(domain=list(REGION_COLOURS), range=list(REGION_COLOURS.values()))
        region = alt.Color("series:N", scale=colours, legend=alt.Legend(title=None, columns=4))
        boxes = words.mark_rect(opacity=0.3, y=72, y2=98)
        forms = words.mark_text(fontSize=14, y=86, color=INK)
        roles = words.mark_text(fontSize=10, y=108, color=FAINT_INK)
        layers = [
            boxes.encode(x=self._x("left"), x2="right", color=region),
            forms.encode(x=self._x("middle"), text="label:N"),
            roles.encode(x=self._x("middle"), text="text:N"),
        ]
        for level, arc in enumerate(self.arcs):
            layers += self._arc_layers(arc, level)
        return layers

    def _arc_layers(self, arc: _Arc, level: int) -> list[Any]:
        """Return an arc's line and its name. Each level is lower, and ends further left."""
        start = arc.start
        end = arc.end + 6 - 6 * level
        top = 14 + 19 * level
        y = alt.Y("y:Q", axis=None, scale=None)
        # A layer is drawn for each point, so these keep only the first word.
        once = alt.Chart().transform_filter("datum.left == 0")
        corners = once.transform_calculate(
            x=str([start, start, end, end]), y=str([70, top, top, 70]), order="[0, 1, 2, 3]"
        ).transform_flatten(["x", "y", "order"])
        line = corners.mark_line(color=FAINT_INK, strokeWidth=1)
        middle = once.transform_calculate(x=str((start + end) / 2), y=str(top - 7))
        name = middle.mark_text(fontSize=10, color=INK, text=arc.name)
        return [line.encode(x=self._x("x"), y=y, order="order:Q"), name.encode(x=self._x("x"), y=y)]

    def _x(self, field: str) -> alt.X:
        return alt.X(f"{field}:Q", axis=None, scale=alt.Scale(domain=[0, self.width], nice=False))


@ChartFunction
def example_item(results: StudyResults) -> Plot:
    """Draw a short item of the study, with an attractor if there is one."""
    sql = internal_sql("example_item", study=results.study.sql())
    of_all_studies = internal_sql("example_item", study=results.cache.scope_sql)
    words = need_rows(results.each[0].rows(of_all_studies))
    points = []
    middles: dict[str, float] = {}  # Of the first word that has each role.
    names = {"controller": "agreement"}
    width = 0
    for word in words:
        role = word["role"] or ("attractor" if word["is_attractor"] else "")
        size = max(len(word["form"]) * _FORM_CHARACTER, len(role) * _ROLE_CHARACTER) + _WORD_PADDING
        edges = {"left": width, "middle": width + size / 2, "right": width + size}
        points.append({"label": word["form"], "text": role, "series": word["region"], **edges})
        middles.setdefault(role, edges["middle"])
        names.setdefault(role, word["deprel"] or "")
        width += size
    arcs = tuple(
        _Arc(middles[role], middles["target"], names[role])
        for role in _LINKED_ROLES
        if role in middles
    )
    note = f"The model should prefer the target to “{words[0]['wrong_form']}”."
    return Plot(
        _Sentence(width, arcs),
        points,
        "What is an item?",
        note,
        sql,
        116,
        width=width,
        label_title="word",
        series_title="region",
    )


def _introduction(cache: QueryCache) -> str:
    return html(_INTRODUCTION, masked=[run for run in cache.runs.values() if run.has_item_vectors])


def _fill_items(panel: Panel, results: StudyResults) -> None:
    panel.add_plot("example_item", results.study, lambda: example_item.plot(results))


def _fill_report(panel: Panel, cache: QueryCache) -> None:
    panel.add_table(None, sources.datasets_table(cache))
    panel.add_table(None, sources.skipped_table(cache))


SECTION = Section("task", "What is the model asked?", _introduction, _fill_items, _fill_report)
