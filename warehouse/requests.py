"""Requests: what a user asks for, as values.

Each command has one frozen dataclass, whose fields are the keywords of its Python function. That
function's docstring says what they mean. A job stores its request as JSON with its results, and a
diagnostic holds the requests that mend it:

    >>> ProbeRequest(analyses=("regions",), layer=4).as_python()
    "probe(warehouse, analyses=['regions'], layer=4)"

`agreebase.reports.commands` renders a request as a command.
"""

import json
import math
import numbers
import os
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, Field, dataclass, field, fields
from typing import Any, ClassVar, Literal, Self, TypeAlias, get_args

from agreebase.diagnostics import Option
from agreebase.errors import AgreebaseError, require_utf8

Names: TypeAlias = str | Iterable[str] | None
"""One name, several, or None for all."""

Controllers = Literal["nouns", "all"]
Order = Literal["controller-first", "any"]
DerivedKind = Literal["mirror", "nonce", "permuted", "targets"]
Dtype = Literal["auto", "float32", "float16", "bfloat16"]
Context = Literal["sentence", "prefix"]
Pll = Literal["word-l2r", "original", "none"]
StartToken = Literal["auto", "none"]
WordEnd = Literal["auto", "none"]
Split = Literal["sentence", "word"]
ProbeName = Literal["regions", "patterns", "layers", "sparse", "custom"]
ExperimentName = Literal["words", "layers", "heads", "erase", "patch", "direction"]
InspectionName = Literal["attention", "lens"]
Component = Literal["residual", "attention", "mlp", "head", "neuron", "mlp-dimension"]
Score = Literal["auto", "target", "sentence"]
SliceMeasure = Literal["accuracy", "margin", "effect"]
ContrastMeasure = Literal["margin", "accuracy", "surprisal"]
ResponseMeasure = Literal["correct", "errors", "accepted", "choice", "rating", "time"]

USUAL_PROBES = ("regions", "patterns", "layers", "sparse")
DEFAULT_MAX_WORDS = 50_000
COMPONENTS_WITH_UNITS = ("head", "neuron", "mlp-dimension")
OPTIONS_OF_EXPERIMENTS = {
    "conditions": ("layers", "heads"),
    "window": ("layers",),
    "top": ("heads",),
    "layer": ("erase", "patch", "direction"),
    "where": ("erase", "patch", "direction"),
    "component": ("patch",),
    "units": ("patch",),
}
"""The options of `intervene` that only some experiments take, each with those experiments."""


def as_names(given: str | os.PathLike[str] | Iterable[Any] | None) -> tuple[str, ...]:
    """Return one name or path, or several, or None, as a tuple of distinct strings."""
    if isinstance(given, str | os.PathLike):
        given = [given] if given else []
    return tuple(dict.fromkeys(map(str, () if given is None else given)))


def as_units(given: int | str | Iterable[int] | None) -> tuple[int, ...]:
    """Return one number, or several, or a text such as "55,718", as a tuple of distinct numbers."""
    listed: Iterable[object] = given if isinstance(given, Iterable) else [given]
    if isinstance(given, str):
        listed = given.split(",")
    texts = [] if given is None else [str(unit).strip() for unit in listed]
    if not all(text.isdecimal() for text in texts):
        raise AgreebaseError(
            Option("units"),
            f" takes whole numbers, as in 55,718, not {given!r}.",
            code="bad-number",
        )
    return tuple(dict.fromkeys(map(int, texts)))


def _one_of(choices: Any, default: Any = None) -> Any:
    """Declare a field whose value, or each of whose values, is one of a `Literal`'s."""
    return field(default=default, metadata={"choices": get_args(choices)})


def _whole_number(least: int | None, default: int | None = None) -> Any:
    """Declare a field whose value is an integer, from `least` if that is given."""
    return field(default=default, metadata={"least": least})


@dataclass(frozen=True, kw_only=True)
class Request:
    """What all requests share. Building one checks all that needs no warehouse."""

    command: ClassVar[str]
    """Its name on the command line."""
    function: ClassVar[str]
    """Its name in Python."""

    def __post_init__(self) -> None:
        for declared in fields(self):
            value = getattr(self, declared.name)
            if value is not None and "choices" in declared.metadata:
                self._require_choices(declared.name, value, declared.metadata["choices"])
            if value is not None and "least" in declared.metadata:
                self._require_whole_number(declared.name, value, declared.metadata["least"])
                object.__setattr__(self, declared.name, int(value))  # It may be numpy's, or 2e4.

    def _require_choices(self, name: str, value: object, choices: tuple[str, ...]) -> None:
        for chosen in value if isinstance(value, tuple) else [value]:
            if chosen not in choices:
                raise AgreebaseError(
                    Option(name, command=self.command),
                    f" is {_listed(choices, 'or')}, not {chosen!r}.",
                    code="unknown-choice",
                )

    def _require_whole_number(self, name: str, value: object, least: int | None) -> None:
        lowest = -(2**63) if least is None else least
        number = float(value) if isinstance(value, numbers.Real) else math.nan
        if not (number.is_integer() and lowest <= number < 2**63):
            wanted = "a whole number" if least is None else f"a whole number from {least}"
            raise AgreebaseError(
                Option(name, command=self.command),
                f" is {wanted}, not {value!r}.",
                code="bad-number",
            )

    def arguments(self) -> dict[str, Any]:
        """Return the keywords that differ from their defaults, to pass to the function."""
        given = {}
        for declared in fields(self):
            value = getattr(self, declared.name)
            if value != _default_of(declared):
                given[declared.name] = list(value) if isinstance(value, tuple) else value
        return given

    def as_python(self) -> str:
        """Return the call that carries this out, on a variable named `warehouse`."""
        keywords = [f"{name}={value!r}" for name, value in self.arguments().items()]
        return f"{self.function}({', '.join(['warehouse', *keywords])})"

    def to_json(self) -> str:
        """Return every field, so that a later change of a default cannot change the meaning."""
        return json.dumps({"command": self.command, **vars(self)}, ensure_ascii=False)

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Return the request that `to_json` wrote. On this base class, it may be of any job."""
        stored = json.loads(text)
        kind: Any = request_kinds()[stored.pop("command")]
        for name, value in stored.items():
            if isinstance(value, list):
                stored[name] = tuple(value)
        request: Self = kind(**stored)
        return request


def job_kinds() -> dict[str, type[Request]]:
    """Return the kinds of request that store results, by their commands."""
    return dict(_STORED)


def request_kinds() -> dict[str, type[Request]]:
    """Return the kinds of request that store results, or read them, by their commands."""
    others = {kind.command: kind for kind in Request.__subclasses__() if hasattr(kind, "command")}
    return others | job_kinds()


def _default_of(declared: Field[Any]) -> object:
    if declared.default_factory is MISSING:
        return declared.default
    return declared.default_factory()


def _listed(words: tuple[str, ...], conjunction: str) -> str:
    if len(words) == 1:
        return words[0]
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}"


def _require_name(name: str | None, of: str) -> None:
    require_utf8(name)
    if name is not None and not name.strip():
        raise AgreebaseError(f"A {of}'s name cannot be empty.", code="empty-name")


@dataclass(frozen=True, kw_only=True)
class AddRequest(Request):
    """Add files. A choice that is None is left to each file's content."""

    command = function = "add"

    files: tuple[str, ...] = ()
    dataset: str | None = None
    phenomenon: str | None = None
    feature: str | None = None
    language: str | None = None
    format: str | None = None
    parser: str | None = None
    encoding: str | None = None
    controllers: Controllers | None = _one_of(Controllers)
    order: Order | None = _one_of(Order)
    columns: Mapping[str, str] | None = None
    lexicon: tuple[str, ...] = ()
    factors: str | tuple[str, ...] | None = None
    within: str | None = None
    update: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_name(self.dataset, "dataset")
        require_utf8(self.phenomenon, self.feature)


@dataclass(frozen=True, kw_only=True)
class DeriveRequest(Request):
    """Make a control set from a dataset."""

    command = function = "derive"

    kind: DerivedKind = _one_of(DerivedKind, MISSING)
    dataset: str
    copies: int | None = _whole_number(1)
    lexicon: tuple[str, ...] = ()
    seed: int | None = _whole_number(0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kind == "mirror" and self.copies is not None:
            raise AgreebaseError(
                "An item has one twin, so mirror takes no ",
                Option("copies"),
                ".",
                code="option-of-another-kind",
            )
        if self.kind == "permuted" and self.lexicon:
            raise AgreebaseError(
                "The words stay the same, so permuted takes no ",
                Option("lexicon"),
                ".",
                code="option-of-another-kind",
            )


@dataclass(frozen=True, kw_only=True)
class FrequenciesRequest(Request):
    """Store word frequencies: counted in some files, or else wordfreq's."""

    command = function = "frequencies"

    files: tuple[str, ...] = ()
    language: str | None = None
    encoding: str | None = None
    datasets: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        require_utf8(*self.files)


@dataclass(frozen=True, kw_only=True)
class ResponsesRequest(Request):
    """Add people's responses to a dataset."""

    command = function = "responses"

    file: str
    dataset: str
    columns: Mapping[str, str] | None = None
    measure: ResponseMeasure | None = _one_of(ResponseMeasure)
    encoding: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_utf8(self.file, self.dataset)


@dataclass(frozen=True, kw_only=True)
class ModelRequest(Request):
    """The fields of a job that runs a model. They say where it runs, and change no result."""

    device: str = "auto"
    max_memory: int | str | None = None
    workers: int | None = _whole_number(1)
    cluster: str | None = None
    shard_size: int | None = _whole_number(1)
    trust_remote_code: bool = False


@dataclass(frozen=True, kw_only=True)
class IngestRequest(ModelRequest):
    """Run models over the items."""

    command = function = "ingest"

    layers: str | None = None
    conditions: tuple[str, ...] | None = None
    masks: Mapping[str, str] = field(default_factory=dict)
    where: str | None = None
    limit: int | None = _whole_number(0)
    surprisal: bool = False
    model: tuple[str, ...] = ()
    revision: tuple[str, ...] = ()
    adapter: str | None = None
    dtype: Dtype = _one_of(Dtype, "auto")
    context: Context | None = _one_of(Context)
    pll: Pll | None = _one_of(Pll)
    start_token: StartToken | None = _one_of(StartToken)
    leading_space: bool | None = None
    word_end: WordEnd | None = _one_of(WordEnd)
    family: str | None = None
    step: int | None = _whole_number(0)
    run: str | None = None
    datasets: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        require_utf8(self.adapter, self.where, *self.model)
        _require_name(self.run, "run")
        _require_name(self.family, "family")
        if self.leading_space not in (None, True, False):
            raise AgreebaseError(
                Option("leading_space"),
                f" is true or false, not {self.leading_space!r}.",
                code="unknown-choice",
            )


@dataclass(frozen=True, kw_only=True)
class ProbeRequest(Request):
    """Fit probes on stored activations."""

    command = function = "probe"

    analyses: tuple[str, ...] = _one_of(ProbeName, USUAL_PROBES)
    layer: int | None = _whole_number(None)
    split: Split = _one_of(Split, "sentence")
    max_words: int = _whole_number(1, DEFAULT_MAX_WORDS)
    patterns: tuple[str, ...] = ()
    where: str | None = None
    label: str | None = None
    test_where: str | None = None
    test_dataset: str | None = None
    device: str = "auto"
    runs: tuple[str, ...] = ()
    datasets: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.is_transfer and self.analyses != ("custom",):
            raise AgreebaseError(
                Option("test_where"),
                " and ",
                Option("test_dataset"),
                " go with the analysis `custom` alone.",
                code="bad-transfer",
            )
        if ("custom" in self.analyses) != bool(self.where or self.label or self.is_transfer):
            raise AgreebaseError(
                "A custom probe is asked for by the analysis `custom` together with ",
                Option("where"),
                " or ",
                Option("label"),
                ".",
                code="incomplete-custom-probe",
            )

    @property
    def is_transfer(self) -> bool:
        """Whether the probe is tested on other words than it is fitted on."""
        return bool(self.test_where or self.test_dataset)


@dataclass(frozen=True, kw_only=True)
class InterveneRequest(ModelRequest):
    """Run experiments that change the forward pass."""

    command = function = "intervene"

    experiments: tuple[str, ...] = _one_of(ExperimentName, ())
    limit: int | None = _whole_number(1)
    conditions: tuple[str, ...] = ()
    window: int | None = _whole_number(1)
    top: int | None = _whole_number(1)
    layer: int | None = _whole_number(None)
    where: str | None = None
    component: Component = _one_of(Component, "residual")
    units: tuple[int, ...] = ()
    runs: tuple[str, ...] = ()
    datasets: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        given = self.arguments()
        for option, experiments in OPTIONS_OF_EXPERIMENTS.items():
            if option in given and not set(experiments) & set(self.experiments):
                raise AgreebaseError(
                    Option(option, command=self.command),
                    f" is an option of {_listed(experiments, 'and')} only.",
                    code="option-of-another-experiment",
                )
        if self.units and (self.layer is None or self.component not in COMPONENTS_WITH_UNITS):
            raise AgreebaseError(
                Option("units"),
                " are those of one block. Give its ",
                Option("layer"),
                ", and the ",
                Option("component"),
                f" {_listed(COMPONENTS_WITH_UNITS, 'or')}.",
                code="incomplete-units",
            )


@dataclass(frozen=True, kw_only=True)
class InspectRequest(ModelRequest):
    """Store the attention of each head, or the margin as read from each layer."""

    command = function = "inspect"

    analyses: tuple[str, ...] = _one_of(InspectionName, ())
    limit: int | None = _whole_number(1)
    runs: tuple[str, ...] = ()
    datasets: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class SliceRequest(Request):
    """Give accuracy and the mean margin by some columns."""

    command = "slice"
    function = "slice_accuracy"

    by: str | tuple[str, ...] = ()
    where: str | None = None
    within: str | None = None
    score: Score = _one_of(Score, "auto")
    pivot: str | None = None
    measure: SliceMeasure = _one_of(SliceMeasure, "accuracy")
    runs: tuple[str, ...] = ()
    datasets: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ContrastRequest(Request):
    """Give the cell means and the effects of a design."""

    command = function = "contrast"

    factors: str | tuple[str, ...] | None = None
    where: str | None = None
    within: str | None = None
    score: Score = _one_of(Score, "auto")
    references: Mapping[str, str] = field(default_factory=dict)
    datasets: tuple[str, ...] = ()
    runs: tuple[str, ...] = ()
    measure: ContrastMeasure = _one_of(ContrastMeasure, "margin")


@dataclass(frozen=True, kw_only=True)
class RegressRequest(Request):
    """Fit a linear or logistic model."""

    command = function = "regress"

    formula: str
    relation: str = "unmasked"
    where: str | None = None
    within: str | None = None
    score: Score = _one_of(Score, "auto")
    runs: tuple[str, ...] = ()
    datasets: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        require_utf8(self.formula, self.relation, self.where)


@dataclass(frozen=True, kw_only=True)
class ReportRequest(Request):
    """Write the report."""

    command = "report"
    function = "write_report"

    runs: tuple[str, ...] = ()
    datasets: tuple[str, ...] = ()
    path: str = "report.html"
    figures: str | None = None
    raw: bool = False


@dataclass(frozen=True, kw_only=True)
class RemoveRunRequest(Request):
    """Delete a run."""

    command = "remove"
    function = "remove_run"

    run: str


@dataclass(frozen=True, kw_only=True)
class RemoveDatasetRequest(Request):
    """Delete a dataset."""

    command = "remove"
    function = "remove_dataset"

    dataset: str


@dataclass(frozen=True, kw_only=True)
class CheckRequest(Request):
    """Verify the activation files."""

    command = function = "check"


@dataclass(frozen=True, kw_only=True)
class StatusRequest(Request):
    """Show what a warehouse holds. In Python, its notes come from a function of their own."""

    command = "status"
    function = "find_caveats"

    full: bool = False

    def as_python(self) -> str:
        return "find_caveats(warehouse)"


@dataclass(frozen=True, kw_only=True)
class QueryRequest(Request):
    """Run SQL, or a named query."""

    command = "sql"
    function = "query"

    sql: str
    unpack_extra: bool = False

    def as_python(self) -> str:
        unpacking = ", unpack_extra=True" if self.unpack_extra else ""
        return f"warehouse.query({self.sql!r}{unpacking})"


_STORED = {
    kind.command: kind
    for kind in (
        AddRequest,
        DeriveRequest,
        FrequenciesRequest,
        ResponsesRequest,
        IngestRequest,
        ProbeRequest,
        InterveneRequest,
        InspectRequest,
    )
}
"""The requests that a warehouse records, by their command."""
