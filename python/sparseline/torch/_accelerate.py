import warnings
from collections import Counter
from typing import TypeVar

import torch
from torch import nn

from .._core import InputError
from ._dense import sources
from ._memory import mapped_bytes, unmap
from ._module import SparseLinear, make_dense
from ._packed import DeviceLike, Options, PackedWeight, Quantize, usable_device
from ._progress import with_progress
from ._survey import Candidate, check_is_module, objection_to, survey
from ._undo import undone_on_failure

Model = TypeVar("Model", bound=nn.Module)


def accelerate(
    model: Model,
    device: DeviceLike = None,
    rows: int | None = None,
    keep_dense: bool = False,
    quantize: Quantize = None,
) -> Model:
    """Turns each nn.Linear and Conv1D with 40% zeros or more into a SparseLinear, in place.

    `summary` says why any was left alone. If this fails midway, the model still works where it was.

    Args:
        model: Any module. Layers that are sparse already take the options that are given.
        device: Moves the model there, without ever holding the dense weights there.
        rows: The usual rows in a call, such as 1 for decoding. It only picks the packing.
        keep_dense: Hold each dense weight too, and use it for the calls that it should win.
        quantize: "int8" rounds the weights, and each call's inputs. It is for the CPU.

    Returns:
        The same model.

    Raises:
        InputError: An option is wrong, or does not suit the model.
        DeviceError: The device is absent or short of memory.
    """
    check_is_module(model)
    options = Options(rows, keep_dense, quantize)
    target = None if device is None else usable_device(device)
    candidates = survey(model)
    packed = _packed_weights(model)
    for weight in packed:
        weight.options.overridden_by(options).check_for(target or weight.device)
    for candidate in candidates:
        if candidate.obstacle is None:
            options.check_for(target or sources(candidate.first)[0].device)
    mapped_before = mapped_bytes(model)

    # A model that is half moved would not run. The dense weights that this holds meanwhile are on
    # the other device.
    with undone_on_failure([] if target is None else _modules_to_move(model, target)):
        for weight in with_progress(packed, "Repacking"):
            new_options = weight.options.overridden_by(options)
            weight.convert(target or weight.device, weight.dtype, new_options)
        reasons = Counter(
            candidate.obstacle or _replace(candidate, target, options)
            for candidate in with_progress(candidates, "Packing")
        )
        if target is not None:
            model.to(target)
    if 2 * mapped_bytes(model) < mapped_before:  # A copy of the rest takes less than it frees.
        unmap(model)
    torch.cuda.empty_cache()

    if not packed and None not in reasons:
        why = "the model has no nn.Linear or Conv1D"
        if reasons:
            [(reason, count)] = reasons.most_common(1)
            why = f"for {count} of {len(candidates)}, {reason}"
        warnings.warn(
            f"no layer was replaced: {why}. sparseline.torch.summary(model) lists them",
            RuntimeWarning,
            stacklevel=2,
        )
    return model


def restore(model: Model) -> Model:
    """Turns each SparseLinear into its dense module again, in place, and returns the model.

    Unless it was quantized, each non-zero has the bits that it had, and each zero is +0. Masks and
    parametrizations do not come back: the weight is the one that they gave.
    """
    check_is_module(model)
    layers = [module for module in model.modules() if isinstance(module, SparseLinear)]
    for layer in with_progress(layers, "Unpacking"):
        make_dense(layer, layer._packed.device)
    return model


def _packed_weights(model: nn.Module) -> list[PackedWeight]:
    return list(dict.fromkeys(m._packed for m in model.modules() if isinstance(m, SparseLinear)))


def _replace(candidate: Candidate, target: torch.device | None, options: Options) -> str | None:
    """Returns the reason if it does not."""
    matrix = candidate.matrix()
    if objection := objection_to(matrix):
        return objection
    source = matrix.values.device
    candidate.replace(PackedWeight(matrix, target or source, options))
    del matrix
    if source.type == "cuda":
        torch.cuda.empty_cache()  # Packed weights lie outside PyTorch's pool, and need its room.
    return None


def _modules_to_move(model: nn.Module, target: torch.device) -> list[nn.Module]:
    moving = []
    for name, module in model.named_modules():
        devices = {t.device for t in (*module.parameters(False), *module.buffers(False))}
        if isinstance(module, SparseLinear):
            devices.add(module._packed.device)
        if devices <= {target}:
            continue
        if "_hf_hook" in vars(module):
            raise InputError(f"device_map has placed {name or 'the model'}, so leave out device=")
        if torch.device("meta") in devices:
            raise InputError(
                f"{name or 'the model'} is on the meta device; fill it with sparseline.torch.load"
            )
        moving.append(module)
    # A parametrized layer may have no tensor of its own.
    held = set(moving)
    return moving + [
        module
        for module in model.modules()
        if "parametrizations" in module._modules and not held.isdisjoint(module.modules())
    ]
