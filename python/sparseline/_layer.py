import math
from dataclasses import dataclass
from typing import Any, Literal

from . import _core
from ._convert import as_floats, as_matrix, choose

Activation = str | tuple[float | None, float | None] | None


@dataclass(frozen=True, eq=False)
class Layer:
    """`activation(x @ weights + bias)`.

    Attributes:
        weights: A NumPy, SciPy or PyTorch matrix of [inputs][outputs]. Zeros are not edges.
        bias: One number, or one for each output.
        activation: "relu", "tanh", "sigmoid", "gelu", "gelu_tanh", "silu", "leaky_relu" or "elu",
            of which the last two take an alpha, as in "leaky_relu:0.2". Or the (low, high) to
            clamp to, with None for an open end.
        bias_rule: "where_nonzero" adds the bias only to sums that are not zero, as the Graph
            Challenge does.
    """

    weights: Any
    bias: Any = None
    activation: Activation = None
    bias_rule: Literal["always", "where_nonzero"] = "always"


def _clamp_and_name(activation: Activation) -> tuple[float, float, str]:
    match activation.lower() if isinstance(activation, str) else activation:
        case None:
            return -math.inf, math.inf, "none"
        case "relu":
            return 0, math.inf, "none"
        case str(name):
            return -math.inf, math.inf, name
        case (low, high):
            return -math.inf if low is None else low, math.inf if high is None else high, "none"
    raise _core.InputError(f"the activation must be a name or (low, high), not {activation!r}")


def compile_layer(layer: Layer, number: int) -> _core.Layer:
    bias = as_floats([] if layer.bias is None else layer.bias, f"the bias of layer {number}")
    if bias.size != max(bias.shape):
        raise _core.InputError(f"the bias of layer {number} has the shape {bias.shape}")
    return _core.Layer(
        as_matrix(layer.weights, f"the weights of layer {number}"),
        bias.reshape(-1),
        choose(_core.BiasRule, layer.bias_rule, "the bias rule"),
        *_clamp_and_name(layer.activation),
    )
