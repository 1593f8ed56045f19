import contextlib
import os
import warnings
from collections import defaultdict
from pathlib import Path

import torch
from torch import Tensor, nn

from .._core import InputError
from . import _checkpoint, _file
from ._accelerate import Model
from ._dense import is_conv1d
from ._entry import Entry, blaming
from ._matching import listed, match_foreign, match_own
from ._module import SparseLinear, make_dense
from ._packed import DeviceLike, Options, PackedWeight, Quantize, usable_device
from ._progress import with_progress
from ._slots import Slot, slots_of
from ._survey import Candidate, check_is_module, objection_to, survey
from ._undo import undone_on_failure


def load(
    skeleton: Model,
    path: str | os.PathLike[str],
    device: DeviceLike = None,
    *,
    rows: int | None = None,
    keep_dense: bool = False,
    quantize: Quantize = None,
) -> Model:
    """Fills a model from a file, and packs its pruned layers one at a time as they are read.

    Args:
        skeleton: The model, best made under `torch.device("meta")`. If this fails, it is unchanged.
        path: What `save` wrote; or a dense or `sparse-bitmask` checkpoint, as a file, an index of
            shards or their folder.
        device: The default is where the skeleton is, or else the CPU.
        rows, keep_dense, quantize: As for `accelerate`. Sparseline's file has each layer's `rows`.

    Returns:
        The skeleton, in eval mode, with the file's element types.

    Raises:
        InputError: The file is damaged, or is for another model.
        OSError: It cannot be read.
    """
    check_is_module(skeleton)
    options = Options(rows, keep_dense, quantize)
    target = usable_device(_device_of(skeleton) if device is None else device)
    options.check_for(target)
    with undone_on_failure(skeleton.modules()), contextlib.ExitStack() as files:
        for layer in [m for m in skeleton.modules() if isinstance(m, SparseLinear)]:
            make_dense(layer, torch.device("meta"))
        with blaming(path):
            entries, is_own = _open(_checkpoint.file_in(Path(path)), files)
        if not is_own and hasattr(skeleton, "tie_weights"):
            skeleton.tie_weights()  # accelerate's init_empty_weights() leaves them apart.
        slots = slots_of(skeleton)
        with blaming(path):
            matched = (
                match_own(slots, entries) if is_own else match_foreign(skeleton, slots, entries)
            )
            _compute_derived(skeleton, {n: s for n, s in slots.items() if n not in matched})
            _Filler(slots, matched, target).fill(skeleton, options, is_own)
        skeleton.to(target)
    if not is_own and not any(isinstance(module, SparseLinear) for module in skeleton.modules()):
        message = "no layer was packed. sparseline.torch.summary(model) says why"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return skeleton.eval()


def _device_of(model: nn.Module) -> torch.device:
    devices = [parameter.device for parameter in model.parameters() if not parameter.is_meta]
    devices += [m._packed.device for m in model.modules() if isinstance(m, SparseLinear)]
    return next(iter(devices), torch.device("cpu"))


def _open(path: Path, files: contextlib.ExitStack) -> tuple[dict[str, Entry], bool]:
    """And whether `save` wrote it."""
    if _checkpoint.is_safetensors(path):
        file = _checkpoint.open_safetensors(path, files)
        metadata = file.metadata() or {}
        # Either sign is enough, so that no single damaged byte makes it pass for a dense one.
        if metadata.get("format") == _file.FORMAT or '"checksums"' in metadata.get("model", ""):
            return _file.entries_of(file), True
    return _checkpoint.entries_of(path, files), False


def _compute_derived(model: nn.Module, slots: dict[str, Slot]) -> None:
    """Such as RoPE's frequencies, which a checkpoint leaves out and a meta skeleton lacks.

    transformers computes them when it initializes a module. That it did is seen from two tries
    that start from different values.
    """
    empty = {name: slot for name, slot in slots.items() if slot.tensor.is_meta}
    initializers = {
        module: owner._init_weights
        for owner in model.modules()
        if hasattr(owner, "_init_weights")
        for module in owner.modules()
    }
    tries = []
    for start in (0, 1):
        for slot in empty.values():
            slot.put(torch.full_like(slot.tensor, start, device="cpu"))
        for module in {slot.module for slot in empty.values()} & initializers.keys():
            with torch.no_grad():
                initializers[module](module)
        tries.append({name: slot.tensor for name, slot in empty.items()})
    if lacking := [name for name in empty if not torch.equal(tries[0][name], tries[1][name])]:
        raise InputError(
            f"it lacks {listed(lacking)}, for which the skeleton has no values either; make the "
            "skeleton under accelerate.init_empty_weights(), which keeps buffers real"
        )


class _Filler:
    """Reads each entry once, into all the slots that are tied to it."""

    def __init__(self, slots: dict[str, Slot], matched: dict[str, Entry], target: torch.device):
        self._target = target
        self._unread: dict[Entry, dict[str, Slot]] = defaultdict(dict)
        self._entries_in: dict[nn.Module, dict[str, Entry]] = defaultdict(dict)
        for name, entry in matched.items():
            self._unread[entry][name] = slots[name]
            self._entries_in[slots[name].module][slots[name].name] = entry
        # Stand-ins of one element show the survey the file's ties.
        for entry, tied in self._unread.items():
            dtype = next(iter(tied.values())).tensor.dtype
            _put(torch.empty((), dtype=dtype, device="cpu").expand(entry.shape), tied)

    def fill(self, model: nn.Module, options: Options, is_own: bool) -> None:
        candidates = [candidate for candidate in survey(model) if candidate.obstacle is None]
        for candidate in with_progress(candidates, "Loading"):
            self._fill_layer(candidate, options, is_own)
        for entry in with_progress(list(self._unread), "Loading the rest"):
            self._read(entry, self._target)

    def _fill_layer(self, candidate: Candidate, options: Options, is_own: bool) -> None:
        weight = self._entries_in[candidate.first].get("weight")
        stored = weight and weight.layer
        if stored and stored.transposed != is_conv1d(type(candidate.first)):
            stored = None
        for module in candidate.modules.values():
            for part in module.modules():
                for entry in self._entries_in[part].values():
                    if not (stored and entry is weight):
                        self._read(entry, torch.device("cpu"))
        with blaming(next(iter(candidate.modules))):
            if weight and stored:
                del self._unread[weight]
                options = Options(stored.rows).overridden_by(options)
                candidate.replace(PackedWeight(stored.read(), self._target, options))
            elif not is_own and objection_to(matrix := candidate.matrix()) is None:
                candidate.replace(PackedWeight(matrix, self._target, options))
        for module in candidate.modules.values():
            module.to(self._target)

    def _read(self, entry: Entry, device: torch.device) -> None:
        if (tied := self._unread.pop(entry, None)) is None:
            return
        name, slot = next(iter(tied.items()))
        with blaming(name):
            tensor, expected = entry.read(), slot.tensor.dtype
            if tensor.dtype != expected and _is_real(tensor.dtype) != _is_real(expected):
                raise InputError(f"it is {tensor.dtype}, where the model has {expected}")
        _put(tensor.to(device), tied)


def _is_real(dtype: torch.dtype) -> bool:
    """Eight bits would need scales, which these layers do not have."""
    return dtype.is_floating_point and dtype.itemsize > 1


def _put(tensor: Tensor, tied: dict[str, Slot]) -> None:
    if parameters := [slot.tensor for slot in tied.values() if slot.is_parameter]:
        parameter = nn.Parameter(tensor, parameters[0].requires_grad)
    for slot in tied.values():
        slot.put(parameter if slot.is_parameter else tensor)
