import bisect
import math
import os
import threading
import weakref
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np

from . import _core
from ._convert import batch_shape, choose, is_scipy
from ._engine import Engine
from ._gpu import gpu_of, is_on_gpu, making_current
from ._layer import Layer, compile_layer
from ._torch import read_module

_MOST_ROWS_OF_A_PLAN = (2, 63)
_networks: "weakref.WeakSet[Network]" = weakref.WeakSet()


def _unlock_after_fork() -> None:
    """A thread that was planning does not come along into the child."""
    for network in _networks:
        network._planning = threading.Lock()


os.register_at_fork(after_in_child=_unlock_after_fork)


class Network:
    """A chain of layers, which cannot be changed. Call it on rows of inputs.

    Args:
        layers: The layers in order. Their values are copied.
        ending: Applied to each row after the last layer.

    Raises:
        InputError: The shapes do not chain, or a weight or bias is not finite.
    """

    def __init__(
        self,
        layers: Iterable[Layer],
        ending: Literal["sigmoid", "softmax", "log_softmax"] | None = None,
    ) -> None:
        compiled = []
        for number, layer in enumerate(layers, 1):
            if not isinstance(layer, Layer):
                raise TypeError(
                    f"layer {number} is a {type(layer).__name__}; wrap a matrix as "
                    "Layer(weights, bias, activation), or use Network.from_torch"
                )
            compiled.append(compile_layer(layer, number))
        self._adopt(_core.Network(compiled, choose(_core.Ending, ending or "none", "the ending")))

    def _adopt(
        self, compiled: _core.Network, flattens: _core.Flattening = _core.Flattening.none
    ) -> None:
        self._compiled = compiled
        self._engines: dict[tuple[int | None, int], Engine] = {}
        self._flattens = flattens
        self._planning = threading.Lock()
        _networks.add(self)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        layers: int | None = None,
        bias: float | None = None,
        cap: float | None = None,
        index_base: int = 1,
        order: Sequence[str] | None = None,
        activation: str | None = None,
    ) -> "Network":
        """Reads what `sparseline run` does: ONNX, safetensors, a JSON manifest or layer files.

        Args:
            path: A file or a folder. Nothing is ever unpickled.
            layers: Use only this many.
            bias: Replaces every layer's bias.
            cap: Replaces the upper end of every activation that clamps.
            index_base: The first index in files of triples.
            order: The names of a state dict's layers, first to last. The default is by name.
            activation: Between a state dict's layers, by a name that `Layer` takes. The default is
                ReLU, with a warning.
        """
        os.stat(path)  # Raises FileNotFoundError and its kin.
        names = order.split(",") if isinstance(order, str) else list(order or ())
        network = cls.__new__(cls)
        network._adopt(
            *_core.read_model(path, layers, bias, cap, index_base, names, activation or "")
        )
        return network

    @classmethod
    def from_torch(cls, model: Any) -> "Network":
        """Copies a torch.nn.Module that is one chain of linear layers, as it is in eval mode.

        Its `forward` is called once, on a stand-in for the input. The model is not changed.

        Raises:
            InputError: Names the module that does something else.
        """
        network = cls.__new__(cls)
        network._adopt(*read_module(model))
        return network

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a packed network, whole or not at all. The name must end in .safetensors."""
        _core.write_model(path, self._compiled, self._flattens)

    @property
    def inputs(self) -> int:
        return self._compiled.inputs

    @property
    def outputs(self) -> int:
        return self._compiled.outputs

    @property
    def layers(self) -> int:
        return self._compiled.layers

    @property
    def edges(self) -> int:
        """The weights that are not zero."""
        return self._compiled.edges

    def __call__(self, x: Any, *, out: Any = None, stream: int | None = None) -> Any:
        """As `Engine.__call__`, on the device where `x` lies.

        It plans once on each device for a row or two, once for tens of rows and once for more, so
        the last bits can depend on the number of rows. Make an `Engine` to choose.
        """
        on_gpu = is_on_gpu(x)
        shape = x.shape if on_gpu or is_scipy(x) else np.shape(x)
        rows = math.prod(batch_shape(tuple(shape), self.inputs, self._flattens))
        kind = (gpu_of(x) if on_gpu else None, bisect.bisect_left(_MOST_ROWS_OF_A_PLAN, rows))
        with self._planning:
            if kind not in self._engines:
                with making_current(x):
                    self._engines[kind] = Engine(
                        self, device="cuda" if on_gpu else "cpu", rows=rows
                    )
        return self._engines[kind](x, out=out, stream=stream)

    def __getstate__(self) -> dict[str, Any]:
        """Only arrays, numbers and words, which later versions can read too."""
        return {
            "layers": self._compiled.parts_of_layers(),
            "ending": self._compiled.ending.name,
            "flattening": self._flattens.name,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        layers = [
            _core.Layer(_core.from_csr(*weights), bias, _core.BiasRule[rule], *activation)
            for weights, bias, rule, *activation in state["layers"]
        ]
        compiled = _core.Network(layers, _core.Ending[state["ending"]])
        self._adopt(compiled, _core.Flattening[state["flattening"]])

    def __copy__(self) -> "Network":
        return self

    def __deepcopy__(self, memo: object) -> "Network":
        return self  # It cannot be changed.

    def __repr__(self) -> str:
        return (
            f"<sparseline.Network: {self.inputs} inputs, {self.outputs} outputs, "
            f"{self.layers} layers, {self.edges:,} edges>"
        )
