"""From a Hugging Face model's files to a network on its devices, with its tokenizer."""

import re
import shutil
import tempfile
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from accelerate import init_empty_weights
from torch import nn
from transformers.modeling_utils import load_state_dict

from agreebase.diagnostics import Diagnostic
from agreebase.errors import AgreebaseError
from agreebase.ingest.models.devices import (
    CPU,
    Placement,
    choose_placement,
    room_on,
    usable_devices,
)
from agreebase.ingest.models.files import ModelFiles, Repository
from agreebase.ingest.models.libraries import reading_model
from agreebase.ingest.models.overrides import environment_variable, without_hub_kernels
from agreebase.ingest.models.precision import NARROW_DTYPES
from agreebase.ingest.models.remembered import cache_folder
from agreebase.ingest.models.spec import Resources
from agreebase.ingest.models.tokenization import Tokenizer
from agreebase.ingest.models.tokenizer_setup import load_tokenizer, tokenizer_for


@dataclass(frozen=True)
class LoadedModel:
    """A network on its devices, with its tokenizer. A back end is made from this.

    Attributes:
        network: A torch module, of the kind that the back end's `Architecture` takes.
        tokenizer: What cuts texts into its pieces.
        device: Where its inputs go.
        notes: What the user should know about how it was loaded.
        is_spread: Whether accelerate moves its weights or its states between devices.
        tokenizer_warning: What transformers said, if it said that the pieces may be wrong.
        fingerprint: That of its files. Without one, nothing that is found out about the model is
            remembered.
    """

    network: Any
    tokenizer: Tokenizer
    device: torch.device
    notes: tuple[Diagnostic, ...] = ()
    is_spread: bool = False
    tokenizer_warning: str | None = None
    fingerprint: str | None = None


@dataclass(frozen=True)
class _SavedWeights:
    """What the headers of a model's files say of its weights.

    Attributes:
        count: How many numbers they hold.
        dtype: The dtype of most of them. A quantised model counts as float32.
        in_other_dtypes: The names of the few tensors of floats that have another dtype.
    """

    count: int
    dtype: torch.dtype
    in_other_dtypes: list[str]


def load_pretrained(
    files: ModelFiles, choose_class: Callable[[Any], Any], dtype: str, resources: Resources
) -> LoadedModel:
    """Load a Hugging Face model. Each weight goes from its file straight to its device.

    Args:
        files: The model, and its adapter if it has one.
        choose_class: Gives the class of transformers that loads a configuration, such as
            `AutoModelForCausalLM`.
        dtype: The precision of the matrix products, or "auto". It bears on the dtype in which the
            weights are held.
        resources: The devices and the memory that it may use.
    """
    library_tokenizer, config, warning = load_tokenizer(files)
    notes = []
    if warning:
        text = f"{files.name} may be tokenized wrongly. {warning}"
        notes.append(Diagnostic(text, code="doubtful-tokenizer", severity="warning"))

    # The variable also has a quantised model use torch's own operators, where it can.
    with (
        reading_model(files.name),
        without_hub_kernels(),
        environment_variable("USE_HUB_KERNELS", "0"),
    ):
        saved = _saved_weights(files, config)
        devices = usable_devices(resources.device, notes.append)
        rooms = ((device, room_on(device, resources.max_memory)) for device in devices)
        placement = choose_placement(saved.count, saved.dtype, dtype, rooms)
        if files.adapter and placement.is_offloaded:
            raise AgreebaseError(
                f"{files.name} has to be offloaded, and then takes no adapter. Give it more "
                "memory, or merge the adapter into it and save that.",
                code="adapter-on-offloaded-model",
            )
        network = _load_network(files, choose_class(config), config, placement, saved)
    if files.adapter:
        network = _with_adapter(network, files.adapter)

    notes += _notes_on_placement(files.name, network, placement)
    if placement.dtype in NARROW_DTYPES and saved.dtype not in NARROW_DTYPES:
        text = (
            f"There is no room for the float32 weights of {files.name}. They are rounded to "
            f"{dtype}, and close margins are scored again with the rounded ones."
        )
        notes.append(Diagnostic(text, code="weights-rounded", severity="warning"))
    return LoadedModel(
        network,
        tokenizer_for(library_tokenizer, config, files.name),
        _input_device(network),
        notes=tuple(notes),
        is_spread=bool(_places_of(network)),
        tokenizer_warning=warning,
        fingerprint=files.fingerprint,
    )


def _saved_weights(files: ModelFiles, config: Any) -> _SavedWeights:
    tensors = {}
    for path in files.model_paths:
        if path.suffix in (".safetensors", ".bin"):
            tensors.update(load_state_dict(path, map_location="meta"))
    counts = Counter[torch.dtype]()
    for tensor in tensors.values():
        counts[tensor.dtype] += tensor.numel()
    is_quantised = getattr(config, "quantization_config", None)
    dtype = torch.float32 if is_quantised else counts.most_common(1)[0][0]
    in_other_dtypes = [
        name
        for name, tensor in tensors.items()
        if tensor.is_floating_point() and tensor.dtype != dtype
    ]
    return _SavedWeights(counts.total(), dtype, in_other_dtypes)


def _input_device(network: nn.Module) -> torch.device:
    """Return the first GPU that has weights, which also runs the offloaded ones, or the CPU."""
    devices = {weight.device for weight in network.parameters()}
    gpus = [device for device in devices if device.type in ("cuda", "mps")]
    return min(gpus, key=lambda gpu: gpu.index or 0, default=CPU)


def _places_of(network: nn.Module) -> list[str]:
    """Return the devices, or "disk", over which accelerate has spread a network, if it has."""
    places = getattr(network, "hf_device_map", {}).values()
    return sorted({f"cuda:{place}" if isinstance(place, int) else str(place) for place in places})


def _notes_on_placement(
    name: str, network: nn.Module, placement: Placement
) -> Iterator[Diagnostic]:
    if _input_device(network) == CPU and CPU not in placement.rooms:
        gpus = ", ".join(map(str, placement.rooms))
        yield Diagnostic(
            f"No block of {name} fits on {gpus}, so the CPU runs it.", code="no-block-fits"
        )
    if places := _places_of(network):
        text = f"{name} does not fit on one device, and is spread over {', '.join(places)}."
        if placement.is_offloaded:
            text += " Weights that wait elsewhere are fetched for each pass, which is slow."
        yield Diagnostic(text, code="model-spread")


def _load_network(
    files: ModelFiles, auto_class: Any, config: Any, placement: Placement, saved: _SavedWeights
) -> nn.Module:
    # The fused kernel leaves out the cap that Gemma 2 puts on attention scores.
    attention = "eager" if getattr(config, "attn_logit_softcapping", None) else None
    options = {"trust_remote_code": files.trust_remote_code, "attn_implementation": attention}
    skeleton = None  # The model in float32, with its buffers and no weights.
    if placement.dtype in NARROW_DTYPES:
        with init_empty_weights(include_buffers=False):
            skeleton = auto_class.from_config(config, dtype=torch.float32, **options)

    folder = files.model.folder
    scratch = None
    if placement.is_spread or files.model.has_adapter:
        scratch = _scratch_folder()
    if scratch and files.model.has_adapter:
        # Whether transformers applies an adapter that it finds beside the weights depends on what
        # is installed. So it is shown the model's files alone.
        folder = Path(scratch.name)
        for path in files.model_paths:
            _link_or_copy(path, folder / path.name)

    with _kept_in_float32(skeleton, saved.in_other_dtypes):
        network, report = auto_class.from_pretrained(
            folder,
            dtype=placement.dtype,
            output_loading_info=True,
            use_kernels=False,
            offload_folder=scratch.name if scratch else None,
            **_device_options(placement),
            **options,
        )
    if scratch:
        weakref.finalize(network, scratch.cleanup)
    missing = sorted(report["missing_keys"])
    if missing:
        raise AgreebaseError(
            f"{files.name} lacks weights, which would be left random: {', '.join(missing[:3])}.",
            code="missing-weights",
        )
    if skeleton is not None:
        _copy_computed_buffers(skeleton, network)
    loaded: nn.Module = network
    return loaded


def _scratch_folder() -> tempfile.TemporaryDirectory[str]:
    cache_folder().mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryDirectory(
        prefix="model-", dir=cache_folder(), ignore_cleanup_errors=True
    )


def _link_or_copy(file: Path, target: Path) -> None:
    try:
        target.symlink_to(file)
    except OSError:  # Windows lets only administrators and developers make symbolic links.
        shutil.copyfile(file, target)


def _device_options(placement: Placement) -> dict[str, object]:
    """Return the keywords by which `from_pretrained` carries out a placement."""
    first = next(iter(placement.rooms))
    if not placement.is_spread:
        return {} if first.type == "cpu" else {"device_map": {"": first}}
    limits: dict[int | str, int] = {}
    for device, room in placement.rooms.items():
        limits[device.index if device.type == "cuda" else device.type] = room
    if first.type == "cuda":
        limits["cpu"] = room_on(CPU, None)
    return {"device_map": "auto", "max_memory": limits}


@contextmanager
def _kept_in_float32(skeleton: Any, names: list[str]) -> Iterator[None]:
    """Spare these tensors. transformers casts all to one dtype, but those that the class lists."""
    if skeleton is None or not names:
        yield
        return
    model_class = type(skeleton)
    listed = model_class._keep_in_fp32_modules_strict
    patterns = [f"{re.escape(name)}$" for name in names]
    model_class._keep_in_fp32_modules_strict = [*(listed or ()), *patterns]
    try:
        yield
    finally:
        model_class._keep_in_fp32_modules_strict = listed


def _copy_computed_buffers(skeleton: nn.Module, network: nn.Module) -> None:
    """Give a model made in 16 bits the exact values of what it computes for itself.

    It has rounded those, such as the scale of Gemma's embeddings.
    """
    saved = network.state_dict().keys()
    for name, exact in skeleton.named_buffers():
        if name in saved or exact.is_meta:
            continue
        rounded = network.get_buffer(name)
        if rounded.dtype in NARROW_DTYPES:
            path, _, attribute = name.rpartition(".")
            setattr(network.get_submodule(path), attribute, exact.to(rounded.device))


def _with_adapter(network: nn.Module, adapter: Repository) -> nn.Module:
    """Apply a LoRA adapter. It stays beside the weights, since merging would round it into them."""
    try:
        import peft
    except ImportError:
        raise AgreebaseError(
            f"{adapter.name} has an adapter, which needs peft. In agreebase's source folder, run: "
            "pip install '.[lora]'",
            code="missing-package",
        ) from None
    with reading_model(adapter.name, "an adapter of this model"):
        config = peft.PeftConfig.from_pretrained(str(adapter.folder))
        if config.peft_type != "LORA" or getattr(config, "alora_invocation_tokens", None):
            raise AgreebaseError(
                f"{adapter.name} is not a plain LoRA adapter. Merge it into its model, and save "
                "that.",
                code="unsupported-adapter",
            )
        # peft would warn if the base was loaded from another folder.
        config.base_model_name_or_path = None
        adapted = peft.get_peft_model(network, config)
        report = adapted.load_adapter(str(adapter.folder), "default", torch_device="cpu")
    mismatched = [*report.missing_keys, *report.unexpected_keys]
    if mismatched:
        raise AgreebaseError(
            f"The adapter {adapter.name} does not fit this model: {', '.join(mismatched[:3])}.",
            code="adapter-of-another-model",
        )
    base: nn.Module = adapted.get_base_model()
    return base
