"""A stand-in for a tensor, which PyTorch's functions hand their arguments to."""

import dataclasses
import functools
import itertools
import math
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._convert import as_matrix, as_torch_coo, is_sparse_torch, is_torch
from ._core import Flattening, InputError
from ._sizes import ANY_ROWS, ANY_WIDTH, Shape, is_open, refuse_size
from ._steps import Action, Step, joined, network_of


@dataclasses.dataclass(eq=False, repr=False)
class Rows:
    """Its values lie one row after another whatever its shape, so reshaping is no step."""

    history: list[Step]  #: Views share it, and an operation in place adds to it.
    sizes: tuple[int, ...]
    width: int = 0  #: The outputs of the last product.
    in_columns: bool = False  #: It is transposed.
    #: None while it may have any number of dimensions, though it shows two.
    flattening: Flattening | None = None

    @staticmethod
    def of_any_shape() -> "Rows":
        rows: Rows = _tensor_of_rows()([Step()], (ANY_ROWS, ANY_WIDTH))
        return rows

    def network(self) -> tuple[_core.Network, Flattening]:
        self.require_rows()
        return network_of(self.history[-1]), self.flattening or Flattening.none

    def then(self, action: Action | None, formula: Callable[[Any], Any] | None = None) -> "Rows":
        last = self.history[-1]
        return dataclasses.replace(self, history=[Step((last,), action, last, formula)])

    def require_rows(self) -> None:
        if self.in_columns:
            raise InputError("the rows are transposed here")

    def with_row_at(self, axis: int) -> "Rows":
        """For an operation along that axis, which must be the one that holds a row."""
        if axis % self.rank != self.rank - 1 - self.in_columns:
            raise InputError("only the last dimension is supported")
        if axis < 0:
            return self
        return dataclasses.replace(self, flattening=self.flattening or Flattening.each_row)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: object, args: Any = (), kwargs: Any = None
    ) -> "Rows":
        is_property = function.__name__ == "__get__"
        return _call(
            (function.__self__ if is_property else function).__name__, *args, **(kwargs or {})
        )

    @property
    def shape(self) -> Shape:
        return Shape.of(self.sizes, has_open_rank=self.flattening is None)

    @property
    def rank(self) -> int:
        return len(self.sizes)

    @property
    def dtype(self) -> Any:
        return sys.modules["torch"].float32

    @property
    def device(self) -> Any:
        return sys.modules["torch"].device("cpu")

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def dim(self) -> int:
        return len(self.shape)

    ndim = property(dim)

    def __len__(self) -> int:
        return self.sizes[0]

    def __bool__(self) -> bool:
        raise InputError("it depends on the values of its input")


@functools.cache
def _tensor_of_rows() -> Any:
    """A model may ask whether its input is a tensor. This one has no values that could be read."""
    torch = sys.modules["torch"]

    def new(cls: type, *_: object, **__: object) -> Any:
        return torch.Tensor._make_subclass(cls, torch.empty(0, device="meta"))

    return type("Rows", (Rows, torch.Tensor), {"__new__": new})


def _define_operators() -> None:
    def method(name: str, swapped: bool) -> Callable[..., Rows]:
        return lambda *operands: _call(name, *(operands[::-1] if swapped else operands))

    for name in ["add", "sub", "mul", "truediv", "pow", "matmul"]:
        setattr(Rows, f"__{name}__", method(name, swapped=False))
        setattr(Rows, f"__r{name}__", method(name, swapped=True))
        setattr(Rows, f"__i{name}__", method(f"{name}_", swapped=False))
    for name in ["neg", "getitem", "setitem", "eq", "ne", "lt", "le", "gt", "ge"]:
        setattr(Rows, f"__{name}__", method(name, swapped=False))


_define_operators()


def _call(name: str, *args: Any, inplace: bool = False, **kwargs: Any) -> Rows:
    if name.strip("_") not in _FUNCTIONS:
        raise InputError(f"{name} is not supported")
    result = _FUNCTIONS[name.strip("_")](*args, **kwargs)
    if not inplace and (not name.endswith("_") or name.endswith("__")):
        return result
    target = args[0] if args else None
    if not isinstance(target, Rows):
        raise InputError(f"{name} would write the rows to a constant")
    target.history.append(result.history[-1])
    vars(target).update(vars(result), history=target.history)
    return target


# The functions below take PyTorch's arguments, by its names.


def _same(input: Rows, *args: Any, **kwargs: Any) -> Rows:
    for argument in [*args, *kwargs.values()]:
        kind = getattr(argument, "dtype", argument)
        if not getattr(kind, "is_floating_point", True):
            raise InputError(f"the rows must stay floating-point numbers, not {kind}")
    return input


def _dropout(input: Rows, p: float = 0.5, training: bool = True, train: bool = True) -> Rows:
    if p > 0 and training and train:
        raise InputError("its dropout is random even in eval mode; pass it training=self.training")
    return input


def _reshape(input: Rows, *sizes: Any, shape: Any = None) -> Rows:
    input.require_rows()
    if len(sizes) == 1 and isinstance(sizes[0], tuple | list):
        [shape] = sizes
    new = [operator.index(size) for size in (sizes if shape is None else shape)]
    flattening = Flattening.the_rows if new[:1] == [-1] else Flattening.each_row
    if -1 in new:
        place = new.index(-1)
        size, rest = divmod(math.prod(input.sizes), -math.prod(new))
        new[place] = size if rest == 0 else (ANY_WIDTH if place > 0 else ANY_ROWS)
    ends = [math.prod(new[axis:]) for axis in range(len(new) + 1)]
    if input.width and input.width not in ends:
        raise InputError("it would join or split rows")
    return dataclasses.replace(input, sizes=tuple(new), flattening=input.flattening or flattening)


def _flatten(input: Rows, start_dim: int = 0, end_dim: int = -1) -> Rows:
    first, end = start_dim % input.rank, end_dim % input.rank + 1
    if first == 0 and not input.width:  # A model of one sample, or of all but the last dimension.
        return _reshape(input, -1, ANY_WIDTH)
    sizes = input.sizes
    return _reshape(input, shape=(*sizes[:first], math.prod(sizes[first:end]), *sizes[end:]))


def _squeeze(input: Rows, dim: int | None = None) -> Rows:
    input.require_rows()
    axes = range(input.rank) if dim is None else [dim % input.rank]
    kept = [size for axis, size in enumerate(input.sizes) if size != 1 or axis not in axes]
    return dataclasses.replace(input, sizes=tuple(kept))


def _unsqueeze(input: Rows, dim: int) -> Rows:
    input.require_rows()
    axis = dim % (input.rank + 1)
    return dataclasses.replace(input, sizes=(*input.sizes[:axis], 1, *input.sizes[axis:]))


def _transposed(input: Rows, dim0: int = 0, dim1: int = 1) -> Rows:
    if input.rank != 2 or {dim0 % 2, dim1 % 2} != {0, 1} or max(dim0, dim1) > 1:
        raise InputError("only a matrix of rows can be transposed")
    return dataclasses.replace(
        input,
        sizes=input.sizes[::-1],
        in_columns=not input.in_columns,
        flattening=input.flattening or Flattening.each_row,
    )


def _permute(input: Rows, *dims: Any) -> Rows:
    order = list(dims[0] if len(dims) == 1 else dims)
    if order != [1, 0]:
        raise InputError("only a matrix of rows can be transposed")
    return _transposed(input)


def _matrix(weights: Any) -> Any:
    """In a layout that can be transposed, and as sparse as it was."""
    if isinstance(weights, Rows) or not is_torch(weights) or weights.ndim != 2:
        raise InputError("the rows can be multiplied only by a constant matrix")
    return as_torch_coo(weights.detach()) if is_sparse_torch(weights) else weights


def _matmul(input: Any, other: Any) -> Rows:
    if not isinstance(input, Rows):
        return _transposed(_linear(_transposed(other), input))
    input.require_rows()
    inputs, outputs = _matrix(other).shape
    if input.sizes[-1] != inputs and input.sizes[-1] != ANY_WIDTH:
        raise InputError(f"it has {inputs} inputs, but the last dimension does not hold as many")
    weights = as_matrix(_matrix(other), "the weights")
    result = input.then(lambda builder: builder.multiply(weights))
    return dataclasses.replace(result, sizes=(*input.sizes[:-1], outputs), width=outputs)


def _linear(input: Rows, weight: Any, bias: Any = None) -> Rows:
    result = _matmul(input, _matrix(weight).t())
    return result if bias is None else _add(result, bias)


def _addmm(input: Any, mat1: Any, mat2: Any, *, beta: float = 1, alpha: float = 1) -> Rows:
    return _add(_mul(_matmul(mat1, mat2), alpha), input, alpha=beta)


def _along(rows: Rows, operand: Any) -> NDArray[np.float64]:
    """The numbers that an operand of elementwise arithmetic repeats along the rows."""
    if isinstance(operand, Rows):
        raise InputError("the rows stand where a constant is needed")
    if is_torch(operand):
        operand = operand.detach().cpu().double().numpy()
    elif isinstance(operand, int) and is_open(operand):
        refuse_size()
    numbers = np.array(operand, np.float64, ndmin=2)
    numbers = numbers.T if rows.in_columns else numbers
    own = tuple(itertools.dropwhile(lambda size: size == 1, numbers.shape))
    sizes = rows.sizes[::-1] if rows.in_columns else rows.sizes
    if sizes[-1] == ANY_WIDTH and 1 not in own:
        return numbers.flatten()
    period = sizes[max(0, len(sizes) - len(own)) :]
    if len(period) < len(own) or any(map(is_open, period)):
        raise InputError(
            f"an operand of the shape {numbers.shape} does not fit a matrix of rows; if the input "
            "has more dimensions, export the model to ONNX"
        )
    return np.broadcast_to(numbers.reshape(own), period).flatten()


def _arithmetic(
    first: Any, second: Any, formula: Callable[[Any, Any], Any], affine: bool = True
) -> Rows:
    if isinstance(first, Rows) and isinstance(second, Rows):
        step = joined(first.history[-1], second.history[-1], formula)
        if (first.sizes, first.in_columns) != (second.sizes, second.in_columns):
            raise InputError("it joins two branches of different shapes")
        return dataclasses.replace(first, history=[step])
    rows, numbers = (
        (first, _along(first, second))
        if isinstance(first, Rows)
        else (second, _along(second, first))
    )

    def at(x: Any, constant: Any = numbers) -> Any:
        return formula(x, constant) if rows is first else formula(constant, x)

    def add(builder: _core.Builder) -> None:
        with np.errstate(all="ignore"):
            term = at(0.0)
            # Only a sum has a term, and its slope is that with a constant of zero.
            builder.scale(at(1.0, np.zeros(1)) if term.any() else at(1.0))
        builder.shift(term)

    smooth = (lambda x: at(x, float(numbers[0]))) if numbers.size == 1 else None
    result: Rows = rows.then(add if affine else None, smooth)
    return result


def _add(input: Any, other: Any, *, alpha: float = 1) -> Rows:
    return _arithmetic(input, other, lambda a, b: a + alpha * b)


def _mul(input: Any, other: Any) -> Rows:
    return _arithmetic(input, other, operator.mul)


def _div(input: Any, other: Any) -> Rows:
    return _arithmetic(input, other, operator.truediv, affine=isinstance(input, Rows))


def _batch_norm(
    input: Rows,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Rows:
    if training:
        raise InputError("it normalises by each batch's own statistics, which mixes rows")
    input.require_rows()
    result = _add(input.with_row_at(1), running_mean, alpha=-1)
    result = _div(result, np.sqrt(_along(input, running_var) + eps))
    result = result if weight is None else _mul(result, weight)
    return result if bias is None else _add(result, bias)


def _number(input: Rows, value: Any) -> float:
    numbers = _along(input, value)
    if numbers.size != 1:
        raise InputError("an activation's parameter must be one number")
    return float(numbers[0])


def _clamp(input: Rows, min: Any = None, max: Any = None) -> Rows:
    low = -math.inf if min is None else _number(input, min)
    high = math.inf if max is None else _number(input, max)
    return input.then(lambda builder: builder.clamp(low, high))


def _activate(input: Rows, name: str, formula: Callable[[Any], Any] | None = None) -> Rows:
    return input.then(lambda builder: builder.activate(name), formula)


def _leaky_relu(input: Rows, negative_slope: Any = 0.01) -> Rows:
    return _activate(input, f"leaky_relu:{_number(input, negative_slope)!r}")


def _elu(input: Rows, alpha: float = 1) -> Rows:
    return _activate(input, f"elu:{float(alpha)!r}")


def _gelu(input: Rows, approximate: str = "none") -> Rows:
    return _activate(input, {"none": "gelu", "tanh": "gelu_tanh"}[approximate])


def _end(
    ending: _core.Ending,
    input: Rows,
    dim: int | None = None,
    _stacklevel: int = 3,
    dtype: Any = None,
) -> Rows:
    rows = input.with_row_at(int(input.rank not in (1, 3)) if dim is None else dim)
    if rows.sizes[-1 - rows.in_columns] != rows.width:
        raise InputError("a softmax must be over all the outputs of a layer")
    return rows.then(lambda builder: builder.end(ending))


_FUNCTIONS: dict[str, Callable[..., Rows]] = {
    **dict.fromkeys(["to", "type_as", "float", "double", "half", "bfloat16"], _same),
    **dict.fromkeys(["cpu", "cuda", "contiguous", "detach", "requires_grad"], _same),
    **dict.fromkeys(["dropout", "dropout1d", "alpha_dropout"], _dropout),
    **dict.fromkeys(["view", "reshape"], _reshape),
    **dict.fromkeys(["t", "T", "mT", "transpose"], _transposed),
    **dict.fromkeys(["matmul", "mm", "sparse_mm"], _matmul),
    **dict.fromkeys(["addmm", "sparse_addmm"], _addmm),
    **dict.fromkeys(["div", "truediv"], _div),
    **dict.fromkeys(["clamp", "clip", "clamp_min", "maximum"], _clamp),
    **dict.fromkeys(["clamp_max", "minimum"], lambda input, max: _clamp(input, None, max)),
    "type": lambda input, dtype: _same(input, sys.modules["torch"].empty(0).type(dtype)),
    "clone": lambda input: _mul(input, 1),
    "flatten": _flatten,
    "unflatten": lambda input, dim, sizes: _reshape(
        input,
        shape=(*input.sizes[: dim % input.rank], *sizes, *input.sizes[dim % input.rank + 1 :]),
    ),
    "squeeze": _squeeze,
    "unsqueeze": _unsqueeze,
    "permute": _permute,
    "linear": _linear,
    "add": _add,
    "sub": lambda input, other, alpha=1: _add(input, other, alpha=-alpha),
    "mul": _mul,
    "neg": lambda input: _mul(input, -1),
    "pow": lambda input, exponent: _arithmetic(input, exponent, operator.pow, affine=False),
    "erf": lambda input: input.then(None, lambda x: x.erf()),
    "batch_norm": _batch_norm,
    "relu": lambda input: _clamp(input, 0),
    "relu6": lambda input: _clamp(input, 0, 6),
    "hardtanh": lambda input, min_val=-1, max_val=1: _clamp(input, min_val, max_val),
    "hardsigmoid": lambda input: _clamp(_add(_div(input, 6), 0.5), 0, 1),
    "tanh": lambda input: _activate(input, "tanh", lambda x: x.tanh()),
    "sigmoid": lambda input: _activate(input, "sigmoid", lambda x: x.sigmoid()),
    "gelu": _gelu,
    "silu": lambda input: _activate(input, "silu"),
    "leaky_relu": _leaky_relu,
    "prelu": lambda input, weight: _leaky_relu(input, weight),
    "elu": _elu,
    "selu": lambda input: _mul(_elu(input, 1.6732632423543772), 1.0507009873554805),
    "softmax": functools.partial(_end, _core.Ending.softmax),
    "log_softmax": functools.partial(_end, _core.Ending.log_softmax),
}
