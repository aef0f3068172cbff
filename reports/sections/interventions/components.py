"""Charts and findings of the patches inside the blocks: which heads, and how few units."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from agreebase.analyses.stats import Estimate
from agreebase.reports.data import StudyResults
from agreebase.reports.findings import Finding, Verdict, Weight, judge_study
from agreebase.reports.formats import Row, Statistic, counted, in_words, percent
from agreebase.reports.listings import Listing, intervened_on
from agreebase.reports.plots import (
    EQUAL_WEIGHTS,
    MOST_NUMBERED_COLUMNS,
    ChartFunction,
    Plot,
    Point,
    make_point,
    n_labels,
    need_rows,
    series_of,
    set_ticks,
)
from agreebase.reports.sections import Panel
from agreebase.reports.sections.interventions.charts import DONORS, RECOVERY
from agreebase.reports.shapes import BLUE, GREY, LINE_HEIGHT, ORANGE, Curves, Heat

_RANDOM = Statistic("share", "random_recovery", "random_low", "random_high")
_CONTROL = Statistic("share", "control_recovery")
_LINES = {"the top units": RECOVERY, "random units": _RANDOM, "top, same value": _CONTROL}
_COLOURS = dict(zip(_LINES, (BLUE, ORANGE, GREY), strict=True))
_PARTS = {"attention": "attention", "mlp": "MLP"}
_UNITS = {"head": "heads", "neuron": "neurons", "mlp-dimension": "MLP output dimensions"}
_PREDICTING_ROLES = ("target", "auxiliary", "word before the target")
_ROLES = ("controller", "relativizer", *_PREDICTING_ROLES)
_ATTENDED = ("controller", "relativizer", "attractors")
_RECOVERY = (
    "Recovery is the change of margin as a share of the change that the donor's whole context "
    f"makes. {EQUAL_WEIGHTS}"
)

_SOME_RECOVERY = 0.05
"""A head must recover this much, and clearly more than nothing, to be said to write the value."""
_ENOUGH = 0.9
"""Some units suffice if they recover this share of what all the units do."""
_MOST_HEADS_NAMED = 4


class _Setting(NamedTuple):
    """What the rows of one chart share. A `layer` is the one block whose units were ranked."""

    component: str
    role: str
    donors: str
    layer: int | None = None

    @property
    def words(self) -> str:
        """The words that were patched, as a phrase."""
        return f"at the {self.role}" if self.role in _ROLES else f"where {self.role}"

    @property
    def units(self) -> str:
        """The units, as a noun in the plural."""
        units = _UNITS[self.component]
        return units if self.layer is None else f"{units} of block {self.layer}"

    @property
    def options(self) -> dict[str, str]:
        """The options of its chart."""
        return {name: str(value) for name, value in self._asdict().items() if value is not None}


def _by_setting(rows: Iterable[Row], *, is_curve: bool) -> dict[_Setting, list[Row]]:
    """Group the rows that have a recovery, with the usual predicting word first."""
    groups = defaultdict(list)
    for row in rows:
        if row["recovery"] is not None:
            layer = row["layer"] if is_curve else None
            groups[_Setting(row["component"], row["role"], row["donor_kind"], layer)].append(row)
    sizes = {setting: of_setting[0]["n"] for setting, of_setting in groups.items()}
    most = max(sizes.values(), default=0)

    def order(setting: _Setting) -> tuple[bool, bool, int]:
        is_rare = 2 * sizes[setting] < most
        return is_rare, setting.role not in _PREDICTING_ROLES, -sizes[setting]

    return {setting: groups[setting] for setting in sorted(groups, key=order)}


def _first(
    rows: Iterable[Row], wanted: dict[str, object], *, is_curve: bool
) -> tuple[_Setting, list[Row]]:
    """Return the first setting that has these options, with its rows. An option of None is any."""
    given = {name: str(value) for name, value in wanted.items() if value is not None}
    groups = _by_setting(rows, is_curve=is_curve)
    fitting = [setting for setting in groups if given.items() <= setting.options.items()]
    if "layer" not in given:
        fitting.sort(key=lambda setting: setting.layer is not None)
    need_rows(row for setting in fitting for row in groups[setting])
    return fitting[0], groups[fitting[0]]


# Charts


@ChartFunction
def block_patches(
    results: StudyResults, component: str = "attention", donors: str | None = None
) -> Plot:
    """Draw one run's map of what a patch of each block's "attention" or "mlp" recovers."""
    first = results.each[0]
    of_any = need_rows(first.named("component_effects", component=component).rows)
    donors = donors or max(row["donor_kind"] for row in of_any)  # Twins, if there are any.
    sql, rows = first.named("component_effects", component=component, donor_kind=donors)
    rows = need_rows(row for row in rows if row["recovery"] is not None)
    points = _cells(rows, label="role", x="layer")
    n_lines = set_ticks(points)
    return Plot(
        Heat("block", None, "share", "recovery", -1, 1),
        points,
        title=f"Where does a block's {_PARTS[component]} write the value?",
        label_title="word",
        note=f"Its output at one word is replaced by that of {DONORS[donors]}. {_RECOVERY}",
        sql=sql,
        height=n_labels(points) * (LINE_HEIGHT * n_lines + 8),
    )


@ChartFunction
def head_patches(results: StudyResults, role: str | None = None, donors: str | None = None) -> Plot:
    """Draw one run's map of what a patch of each head recovers, at one role or predicate."""
    first = results.each[0]
    of_heads = first.named("component_effects", component="head").rows
    setting, rows = _first(of_heads, {"role": role, "donors": donors}, is_curve=False)
    wanted = {"component": "head", "role": setting.role, "donor_kind": setting.donors}
    points = _cells(rows, label="layer", x="head")
    set_ticks(points, has_n=False)
    reach = max(_SOME_RECOVERY, *(abs(point["estimate"]) for point in points))
    n_blocks = n_labels(points)
    return Plot(
        Heat("head", "block", "share", "recovery", -reach, reach),
        points,
        title=f"Which heads write the value {setting.words}?",
        note=f"One head's output is replaced by that of {DONORS[setting.donors]}; "
        f"{counted(row['n'] for row in rows)}. {_RECOVERY}",
        sql=first.named("component_effects", **wanted).sql,
        height=n_blocks * (24 if n_blocks < 10 else LINE_HEIGHT + 2),
    )


def _patched(row: Row) -> Listing:
    """Return the items of a single patch, or the held-out ones of a point of a curve."""
    donors = DONORS[row["donor_kind"]]
    title = f"with a patch of “{row['component']}” at “{row['role']}” from {donors}"
    wanted = {"slot": row["role"], "n_units": None}
    if "n_units" in row:
        title = f"held out, {title}"
        wanted |= {"n_units": row["n_units"], "first_layer": row["layer"]}
    return intervened_on(row, title, "component", "donor_kind", **wanted)


def _cells(rows: Sequence[Row], *, label: str, x: str) -> list[Point]:
    has_numbers = len({row[x] for row in rows}) <= MOST_NUMBERED_COLUMNS
    points = []
    for row in rows:
        number = round(100 * row["recovery"]) if has_numbers else None
        point = make_point(
            row, RECOVERY, label=row[label], x=row[x], cell=number, lists=_patched(row)
        )
        if row["control_recovery"] is not None:
            point["text"] += f"; from a donor of the same value {_CONTROL.text(row)}"
        points.append(point)
    return points


@ChartFunction
def unit_curve(
    results: StudyResults,
    component: str = "neuron",
    role: str | None = None,
    donors: str | None = None,
    layer: int | str | None = None,
) -> Plot:
    """Draw what one run's top heads, neurons or dimensions recover together, beside random ones.

    `layer` chooses the curve of one block's units.
    """
    first = results.each[0]
    options = {"component": component, "role": role, "donors": donors, "layer": layer}
    setting, rows = _first(first.named("unit_curves").rows, dict(options), is_curve=True)
    points = [
        make_point(row, statistic, x=row["n_units"], series=name, lists=_patched(row))
        for name, statistic in _LINES.items()
        for row in rows
        if row[statistic.value] is not None
    ]
    ends = [point[name] or 0 for point in points for name in ("estimate", "low", "high")]
    sizes = [row["n_units"] for row in rows]
    shape = Curves(
        f"{setting.units} patched together",
        "log",
        "recovery",
        series_of(points, _COLOURS),
        lowest=round(min(0, *ends), 2),
        highest=round(max(1, *ends), 2),
        x_values=tuple(sizes),
    )
    note = (
        "Units are ranked by attribution on half of the clusters, and really patched in the other "
        f"half, from {DONORS[setting.donors]}; {counted(row['n'] for row in rows)}. The last point "
        f"has them all. {_RECOVERY} A band is a 95% interval."
    )
    wanted = {"role": setting.role, "donor_kind": setting.donors, "layer": setting.layer}
    sql = first.named("unit_curves", component=component, **wanted).sql
    return Plot(
        shape,
        points,
        f"How few {setting.units} suffice {setting.words}?",
        note,
        sql,
        220,
        series_title="units",
    )


# Findings


def _recovery(row: Row) -> Estimate:
    return RECOVERY.estimate(row)._replace(value=row["recovery"] or 0)


def _head_verdicts(results: StudyResults) -> list[Verdict]:
    return judge_study(
        results, lambda runs: runs.named("component_effects", component="head").rows, _recovery
    )


def _heads_text(results: StudyResults, setting: _Setting, verdicts: Sequence[Verdict]) -> str:
    """Say which heads write the value, given the verdicts on those of one setting."""
    feature = results.study.feature or "value"
    clear = [verdict.row for verdict in verdicts if verdict.is_clear]
    writers = [row for row in clear if row["recovery"] >= _SOME_RECOVERY]
    writers.sort(key=lambda row: -row["recovery"])
    sizes = counted(verdict.row["n"] for verdict in verdicts)
    donors = DONORS[setting.donors]
    lead = f"Of {len(verdicts):,} heads patched one at a time from {donors} ({sizes})"
    if not writers:
        return f"{lead}, none clearly writes a twentieth of the {feature} {setting.words}."
    named = writers[:_MOST_HEADS_NAMED]
    listed = [f"{row['layer']}.{row['head']} ({RECOVERY.text(row)})" for row in named]
    if n_more := len(writers) - len(named):
        listed.append(f"{n_more} more")
    attention = _attention_text(results, setting, named)
    count = "one writes" if len(writers) == 1 else f"{len(writers)} write"
    return (
        f"{lead}, {count} the {feature} {setting.words}. As block.head, with the share of the "
        f"donor's effect that each recovers: {in_words(listed)}.{attention}"
    )


def _attention_text(results: StudyResults, setting: _Setting, heads: Sequence[Row]) -> str:
    """Say where these heads attend, if that is stored. It is known only for the prediction."""
    if setting.role in _ROLES and setting.role not in _PREDICTING_ROLES:
        return ""
    clauses = []
    for head in heads:
        wanted = {"query": "prediction", "layer": head["layer"], "head": head["head"]}
        rows = results.named("attention_by_head", **wanted).rows
        weights = {row["measure"]: row["mean"] for row in rows}
        shares = [
            f"{percent(weights[words])} to the {words}" for words in _ATTENDED if words in weights
        ]
        if shares:
            clauses.append(f"{head['layer']}.{head['head']} gives {in_words(shares)}")
    if not clauses:
        return ""
    return f" Of its attention as the target is predicted, {'; '.join(clauses)}."


def _curve_text(setting: _Setting, rows: Sequence[Row]) -> str:
    """Say how many units suffice, given a curve's rows from the smallest set to the whole."""
    whole = rows[-1]
    text = (
        f"Patched together {setting.words} from {DONORS[setting.donors]} (n = {whole['n']:,}), "
        f"all {whole['n_units']:,} {setting.units} recover {RECOVERY.text(whole)} of the donor's "
        "effect"
    )
    if whole["recovery"] < _SOME_RECOVERY or (whole["recovery_low"] or 0) <= 0:
        return f"{text}, which is too little to ask how few suffice."
    enough = next(row for row in rows if row["recovery"] >= _ENOUGH * whole["recovery"])
    if enough is whole:
        return f"{text}, and no smaller set that was tried does nine tenths of that."
    top = "one suffices" if enough["n_units"] == 1 else f"{enough['n_units']:,} suffice"
    return (
        f"{text}. The top {top} for nine tenths of that in held-out sentences: "
        f"{RECOVERY.text(enough)}, against {percent(enough['random_recovery'])} for as many at "
        "random."
    )


def _leading(settings: Iterable[_Setting]) -> Iterator[tuple[_Setting, bool]]:
    """Yield each setting, with whether it is the first of its component or has the user's words."""
    seen = set()
    for setting in settings:
        yield setting, setting.component not in seen or setting.role not in _ROLES
        seen.add(setting.component)


def fill(panel: Panel, results: StudyResults) -> None:
    """Add one study's charts and findings. Those of its other roles are minor."""

    def add(chart: ChartFunction, options: dict[str, str], text: str, *, leads: bool) -> None:
        panel.draw_alone(results, chart, is_minor=not leads, **options)
        name = "-".join([chart.name, *options.values()])
        weight = Weight.USUAL if leads else Weight.MINOR
        panel.add_findings(results.study, [Finding(text, name, weight)])

    singles = results.named("component_effects").rows
    for component, donors in dict.fromkeys(
        (row["component"], row["donor_kind"]) for row in singles
    ):
        if component in _PARTS:
            panel.draw_alone(results, block_patches, component=component, donors=donors)

    verdicts = _head_verdicts(results)
    heads = _by_setting((verdict.row for verdict in verdicts), is_curve=False)
    for setting, leads in _leading(heads):
        of_setting = [verdict for verdict in verdicts if verdict.row in heads[setting]]
        options = {"role": setting.role, "donors": setting.donors}
        add(head_patches, options, _heads_text(results, setting, of_setting), leads=leads)

    curves = _by_setting(results.named("unit_curves").rows, is_curve=True)
    for setting, leads in _leading(curves):
        rows = sorted(curves[setting], key=lambda row: row["n_units"])
        add(unit_curve, setting.options, _curve_text(setting, rows), leads=leads)
