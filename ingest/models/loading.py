"""From a Hugging Face model's files to a network on its devices, and a tokenizer."""

import logging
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
import transformers
from accelerate import init_empty_weights
from torch import Tensor, nn
from transformers.modeling_utils import load_state_dict

from agreebase.errors import AgreebaseError
from agreebase.ingest.models.devices import CPU
from agreebase.ingest.models.files import ModelFiles, Repository, cache_folder
from agreebase.ingest.models.load_errors import plain_errors
from agreebase.ingest.models.overrides import environment_variable, without_hub_kernels
from agreebase.ingest.models.placement import Placement, choose_placement, find_rooms, room_on
from agreebase.ingest.models.precision import NARROW_DTYPES
from agreebase.ingest.models.spec import Resources
from agreebase.ingest.models.tokenization import Tokenizer
from agreebase.ingest.models.tokenizer_setup import load_tokenizer, tokenizer_for


@dataclass(frozen=True)
class LoadedModel:
    network: Any
    """A module that is called as a Hugging Face model is."""
    tokenizer: Tokenizer
    device: torch.device
    """Where its inputs go."""
    notes: tuple[str, ...] = ()
    is_spread: bool = False
    """Whether accelerate moves its weights or its states between devices."""
    tokenizer_warning: str | None = None
    fingerprint: str | None = None
    """Of its files. Without one, nothing that is found out about it is remembered."""


def load_pretrained(
    files: ModelFiles, choose_class: Callable[[Any], Any], dtype: str, resources: Resources
) -> LoadedModel:
    """Each weight goes from its file straight to its device, in the dtype that it is held in.

    `choose_class` gives the library's class that loads a configuration.
    """
    logging.getLogger("accelerate.big_modeling").setLevel(
        logging.ERROR
    )  # We say what is offloaded ourselves.
    transformers.logging.disable_progress_bar()
    library_tokenizer, config, warning = load_tokenizer(files)
    notes = [f"{files.name} may be tokenized wrongly. {warning}"] if warning else []
    # The variable also has a quantised model use torch's own operators, where it can.
    with (
        plain_errors(files.name),
        without_hub_kernels(),
        environment_variable("USE_HUB_KERNELS", "0"),
    ):
        saved = _saved_tensors(files)
        sizes = Counter[torch.dtype]()
        for tensor in saved.values():
            sizes[tensor.dtype] += tensor.numel()
        is_quantised = getattr(config, "quantization_config", None)
        saved_dtype = torch.float32 if is_quantised else sizes.most_common(1)[0][0]
        placement = choose_placement(
            sizes.total(), saved_dtype, dtype, find_rooms(resources, notes.append)
        )
        if files.adapter and placement.is_offloaded:
            raise AgreebaseError(
                f"{files.name} has to be offloaded, and then takes no adapter. Give it more memory, or merge the "
                "adapter into it and save that."
            )
        others = [
            name
            for name, own in saved.items()
            if own.is_floating_point() and own.dtype != saved_dtype
        ]
        network = _load_network(files, choose_class(config), config, placement, others)
    if files.adapter:
        network = _with_adapter(network, files.adapter)
    device = _first_device(network)
    if device == CPU and CPU not in placement.rooms:
        notes.append(
            f"No block of {files.name} fits on {', '.join(map(str, placement.rooms))}, so the CPU runs it."
        )
    places = getattr(network, "hf_device_map", {}).values()
    if places:
        names = sorted(
            {f"cuda:{place}" if isinstance(place, int) else str(place) for place in places}
        )
        notes.append(
            f"{files.name} does not fit on one device, and is spread over {', '.join(names)}."
        )
        if placement.is_offloaded:
            notes[-1] += " Weights that wait elsewhere are fetched for each pass, which is slow."
    if placement.dtype in NARROW_DTYPES and saved_dtype not in NARROW_DTYPES:
        notes.append(
            f"There is no room for the float32 weights of {files.name}. They are rounded to {dtype}, and close "
            "margins are scored again with the rounded ones."
        )
    return LoadedModel(
        network,
        tokenizer_for(library_tokenizer, config, files.name),
        device,
        notes=tuple(notes),
        is_spread=bool(places),
        tokenizer_warning=warning,
        fingerprint=files.fingerprint,
    )


def _first_device(network: nn.Module) -> torch.device:
    """The first GPU that has some of the weights, which also runs the offloaded ones; or else the CPU."""
    gpus = {
        weight.device for weight in network.parameters() if weight.device.type in ("cuda", "mps")
    }
    return min(gpus, key=lambda gpu: gpu.index or 0, default=CPU)


def _saved_tensors(files: ModelFiles) -> dict[str, Tensor]:
    """Their shapes and dtypes, without their values."""
    paths = [path for path in files.model_paths if path.suffix in (".safetensors", ".bin")]
    return {
        name: own
        for path in paths
        for name, own in load_state_dict(path, map_location="meta").items()
    }


def _load_network(
    files: ModelFiles, auto_class: Any, config: Any, placement: Placement, exact: list[str]
) -> nn.Module:
    """`exact` names the few tensors that are saved in another dtype than the rest."""
    # The fused kernel leaves out the cap that Gemma 2 puts on attention scores.
    attention = "eager" if getattr(config, "attn_logit_softcapping", None) else None
    options = {"trust_remote_code": files.trust_remote_code, "attn_implementation": attention}
    skeleton = None
    if placement.dtype in NARROW_DTYPES:
        with init_empty_weights(include_buffers=False):
            skeleton = auto_class.from_config(config, dtype=torch.float32, **options)
    folder, scratch = files.model.folder, None
    if placement.is_spread or files.model.has_adapter:
        cache_folder().mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(
            prefix="model-", dir=cache_folder(), ignore_cleanup_errors=True
        )
    if scratch and files.model.has_adapter:
        # transformers would apply an adapter that it found beside the weights, or not, by what is installed.
        folder = Path(scratch.name)
        for path in files.model_paths:
            _link_or_copy(path, folder / path.name)
    with _kept_in_float32(skeleton, exact):
        network, report = auto_class.from_pretrained(
            folder,
            dtype=placement.dtype,
            output_loading_info=True,
            use_kernels=False,
            offload_folder=scratch and scratch.name,
            **_device_options(placement),
            **options,
        )
    if scratch:
        weakref.finalize(network, scratch.cleanup)
    if missing := sorted(report["missing_keys"]):
        raise AgreebaseError(
            f"{files.name} lacks weights, which would be left random: {', '.join(missing[:3])}."
        )
    if skeleton is not None:
        _copy_computed_buffers(skeleton, network)
    loaded: nn.Module = network
    return loaded


def _link_or_copy(file: Path, target: Path) -> None:
    """Windows lets only administrators and developers make symbolic links."""
    try:
        target.symlink_to(file)
    except OSError:
        shutil.copyfile(file, target)


def _device_options(placement: Placement) -> dict[str, object]:
    device = next(iter(placement.rooms))
    if not placement.is_spread:
        return {} if device.type == "cpu" else {"device_map": {"": device}}
    limits = {
        own.index if own.type == "cuda" else own.type: room for own, room in placement.rooms.items()
    }
    if device.type == "cuda":
        limits["cpu"] = room_on(CPU, None)
    return {"device_map": "auto", "max_memory": limits}


@contextmanager
def _kept_in_float32(skeleton: Any, names: list[str]) -> Iterator[None]:
    """transformers casts every tensor to one dtype, except those that the model's class lists."""
    if skeleton is None or not names:
        yield
        return
    kind = type(skeleton)
    listed = kind._keep_in_fp32_modules_strict
    kind._keep_in_fp32_modules_strict = [
        *(listed or ()),
        *(f"{re.escape(name)}$" for name in names),
    ]
    try:
        yield
    finally:
        kind._keep_in_fp32_modules_strict = listed


def _copy_computed_buffers(skeleton: nn.Module, network: nn.Module) -> None:
    """A model made in 16 bits has rounded what it computes for itself, such as the scale of Gemma's embeddings."""
    saved = network.state_dict().keys()
    for name, exact in skeleton.named_buffers():
        path, _, attribute = name.rpartition(".")
        if (
            name not in saved
            and not exact.is_meta
            and (rounded := network.get_buffer(name)).dtype in NARROW_DTYPES
        ):
            setattr(network.get_submodule(path), attribute, exact.to(rounded.device))


def _with_adapter(network: nn.Module, adapter: Repository) -> nn.Module:
    """The adapter stays beside the weights: merging it would round it into them."""
    try:
        import peft
    except ImportError:
        raise AgreebaseError(
            f"{adapter.name} has an adapter, which needs peft. In agreebase's source folder, run: pip install '.[lora]'"
        ) from None
    with plain_errors(adapter.name, "an adapter of this model"):
        config = peft.PeftConfig.from_pretrained(str(adapter.folder))
        if config.peft_type != "LORA" or getattr(config, "alora_invocation_tokens", None):
            raise AgreebaseError(
                f"{adapter.name} is not a plain LoRA adapter. Merge it into its model, and save that."
            )
        config.base_model_name_or_path = (
            None  # peft warns if the base was loaded from another folder.
        )
        adapted = peft.get_peft_model(network, config)
        report = adapted.load_adapter(str(adapter.folder), "default", torch_device="cpu")
    if strays := [*report.missing_keys, *report.unexpected_keys]:
        raise AgreebaseError(
            f"The adapter {adapter.name} does not fit this model: {', '.join(strays[:3])}."
        )
    base: nn.Module = adapted.get_base_model()
    return base
