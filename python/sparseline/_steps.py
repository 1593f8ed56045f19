"""What a traced model has done to its rows, and the network that does the same."""

import itertools
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import _core

Action = Callable[[_core.Builder], None]

_PROBES = [0, 1e4, -1e4, 20, -20, 0.01, -0.03, 0.3, -0.4, 0.8, -1.3, 1.7, -1.9, 2.3, -2.7, -5.9]
_serials = itertools.count()


@dataclass(frozen=True, eq=False, repr=False)
class Step:
    """One operation. The input is a step with no operands."""

    operands: tuple["Step", ...] = ()
    #: Adds the step to a network that ends at `after`. None if no network can.
    action: Action | None = None
    after: "Step | None" = None
    #: The function of its operands' values, if it is smooth and the same for each value.
    formula: Callable[..., Any] | None = None
    serial: int = field(default_factory=lambda: next(_serials))


def joined(first: Step, second: Step, formula: Callable[[Any, Any], Any]) -> Step:
    """Two branches may meet only to spell out an activation, as x * sigmoid(x) does.

    That is told by its values at many points, which is sound for smooth functions.
    """
    torch = sys.modules["torch"]
    between, ends = [], {first, second}
    while len(ends) > 1:
        step = max(ends, key=lambda end: end.serial)
        if step.formula is None:
            raise _core.InputError("it joins two branches, as a residual connection or a gate does")
        between.append((step, step.formula))
        ends = ends - {step} | set(step.operands)
    [fork] = ends
    values = {fork: torch.tensor(_PROBES, dtype=torch.float64, device="cpu")}
    for step, compute in reversed(between):
        values[step] = compute(*(values[operand] for operand in step.operands))
    action = _activation_with(values[fork], formula(values[first], values[second]))
    return Step((first, second), action, fork, formula)


def _activation_with(x: Any, y: Any) -> Action | None:
    functional = sys.modules["torch"].nn.functional
    known = {
        "none": x,
        "gelu": functional.gelu(x),
        "gelu_tanh": functional.gelu(x, approximate="tanh"),
        "silu": functional.silu(x),
    }
    # Each is 0 at 0, and x at the far probe.
    factor, term = float((y[1] - y[0]) / x[1]), float(y[0])
    close = 1e-6 * (factor * x).abs()
    names = [name for name, f in known.items() if ((factor * f + term - y).abs() <= close).all()]

    def add(builder: _core.Builder) -> None:
        builder.activate(names[0])
        builder.scale(np.array([factor]))
        builder.shift(np.array([term]))

    return add if names else None


def network_of(last: Step) -> _core.Network:
    actions = []
    while last.after is not None:
        if last.action is None:
            raise _core.InputError("it applies a function that is no known activation")
        actions.append(last.action)
        last = last.after
    builder = _core.Builder()
    while actions:
        actions.pop()(builder)
    return builder.finish()
