"""Where a block's components are, and how a pass can start at a later block.

Attention and the MLP each end in a linear layer, their *projection*. What goes into attention's is
the heads' outputs, side by side, one for each query head. What goes into the MLP's is its neurons,
after any gate. What comes out of either is its output, before any norm or residual sum.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from torch import Tensor, nn

from agreebase.errors import AgreebaseError
from agreebase.ingest.models.architecture import Architecture, Visitor
from agreebase.ingest.models.overrides import replaced

_PROJECTIONS = {
    "attention": re.compile(
        r"(albert_layers\.0\.|attn\.)?(self_attn|self_attention|attention|attn)\."
        r"(o_proj|out_proj|c_proj|dense|output\.dense|out_lin|Wo)"
        r"|out_proj"
    ),
    "MLP": re.compile(
        r"(mlp|ffn|feed_forward)\.(down_proj|down|c_proj|dense_4h_to_h|fc2|fc_out|lin2|Wo|2)"
        r"|output\.dense|fc2|albert_layers\.0\.ffn_output"
    ),
}
"""The names that projections have within a block. The self-test checks what these find."""


class Site(NamedTuple):
    """Where a component's values pass: into the projection of a part of a block, or out of it."""

    part: str
    is_input: bool


SITES = {
    "attention": Site("attention", is_input=False),
    "head": Site("attention", is_input=True),
    "mlp": Site("MLP", is_input=False),
    "mlp-dimension": Site("MLP", is_input=False),
    "neuron": Site("MLP", is_input=True),
}


class UnreachableError(AgreebaseError):
    """A component of the model cannot be found, or its values do not pass where they should."""

    code = "unreachable-component"


@contextmanager
def at_component(model: Architecture, component: str, block: int, visit: Visitor) -> Iterator[None]:
    """Show `visit` a component's values in one pass. What it returns takes their place.

    Args:
        model: The model.
        component: One of `SITES`.
        block: Its block, from 1.
        visit: Is shown values whose last axis is the component's. The others go over the nodes.

    Raises:
        UnreachableError: Unless the pass goes there just once. A patch would then seem to have no
            effect.
    """
    site = SITES[component]
    projection = _projection(model, site.part, block)
    n_calls = 0

    def hook(_module: nn.Module, args: tuple[Any, ...], *output: Tensor) -> Tensor | None:
        nonlocal n_calls
        n_calls += 1
        return visit(args[0] if site.is_input else output[0])

    if site.is_input:
        handle = projection.register_forward_pre_hook(hook)
    else:
        handle = projection.register_forward_hook(hook)
    with handle:
        yield
    if n_calls != 1:
        raise UnreachableError(f"block {block} calls its {site.part}'s projection {n_calls} times")


def _projection(model: Architecture, part: str, block: int) -> nn.Module:
    if len(model.blocks) != model.n_layers:
        raise UnreachableError("it is not a stack of transformer blocks")
    modules = model.blocks[block - 1].named_modules()
    found = [module for name, module in modules if _PROJECTIONS[part].fullmatch(name)]
    if len(found) != 1:
        raise UnreachableError(f"block {block} has no single {part} that ends in a linear layer")
    projection: nn.Module = found[0]
    return projection


@contextmanager
def starting_from(
    model: Architecture, layer: int, states: Callable[[Tensor], Tensor], *, gives_tuples: bool
) -> Iterator[None]:
    """Leave out the blocks up to a layer whose states are known.

    Args:
        model: The model.
        layer: The layer, from 1.
        states: Given the embeddings, returns that layer's states in the same shape.
        gives_tuples: Whether a block returns a tuple that opens with its states.
    """

    def pass_on(*args: Any, **kwargs: Any) -> Any:
        given = args[0] if args else kwargs["hidden_states"]
        return (given, None) if gives_tuples else given

    with ExitStack() as stack:
        for block in model.blocks[:layer]:
            stack.enter_context(replaced(block, "forward", pass_on))
        stack.enter_context(model.at_layer(layer, states))
        yield
