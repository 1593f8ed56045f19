"""Finds each of a model's tensors in a file, or says why the file is for another model."""

import re
import sys
import warnings
from collections.abc import Collection

import torch
from torch import nn

from .._core import InputError
from ._entry import Entry
from ._slots import Slot, prefixed_modules


def match_own(slots: dict[str, Slot], entries: dict[str, Entry]) -> dict[str, Entry]:
    entries = _with_masks_applied(entries, slots)
    spare = [name for name, entry in entries.items() if name not in slots and not entry.is_derived]
    matched = {}
    for name, slot in slots.items():
        entry = entries.get(name)
        # The skeleton's own is good if it has one, and a cache may have grown since it was made.
        keeps_own = slot.is_derived and not slot.tensor.is_meta
        if entry and not (keeps_own and (slot.is_attribute or entry.shape != slot.tensor.shape)):
            matched[name] = entry
    _check(slots, matched, spare)
    return matched


def match_foreign(
    model: nn.Module, slots: dict[str, Slot], entries: dict[str, Entry]
) -> dict[str, Entry]:
    entries = _with_masks_applied(_renamed(entries, model, slots), slots)
    matched = {n: entries[n] for n, slot in slots.items() if n in entries and not slot.is_derived}
    # Such files hold a tied tensor once, or once for each name.
    first_entries: dict[int, Entry] = {}
    for name, entry in matched.items():
        first = first_entries.setdefault(id(slots[name].tensor), entry)
        if first is not entry and _are_equal(first, entry):
            matched[name] = first
    for name, slot in slots.items():
        if name not in matched and id(slot.tensor) in first_entries:
            matched[name] = first_entries[id(slot.tensor)]

    # A checkpoint may have another task's head, but no more layers, and no more within a layer.
    spare = [name for name in entries if name not in slots and not _is_ignored(name, model)]
    patterns = {_without_numbers(name) for name in slots}
    leaves = {prefix for prefix, m in prefixed_modules(model) if not any(m.children())}
    misfits = [
        name
        for name in spare
        if _without_numbers(name) in patterns or name[: name.rfind(".") + 1] in leaves
    ]
    _check(slots, matched, misfits)
    if spare:
        warnings.warn(f"the model has no place for {listed(spare)}", RuntimeWarning, stacklevel=3)
    return matched


def listed(names: Collection[str]) -> str:
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return ", ".join(sorted(names)[:3]) + more


def _check(slots: dict[str, Slot], matched: dict[str, Entry], spare: list[str]) -> None:
    faults = []
    if missing := [n for n, slot in slots.items() if n not in matched and not slot.is_derived]:
        faults.append(f"it lacks {listed(missing)}")
    if spare:
        faults.append(f"the model has no {listed(spare)}")
    for name, entry in matched.items():
        if entry.shape != (needed := tuple(slots[name].tensor.shape)):
            faults.append(f"its {name} has the shape {entry.shape}, and the model's has {needed}")
            break
    if faults:
        raise InputError(f"it is for another model: {'; '.join(faults)}")


def _are_equal(one: Entry, other: Entry) -> bool:
    return one.shape == other.shape and torch.equal(one.read(), other.read())


def _without_numbers(name: str) -> str:
    return re.sub(r"\d+", "#", name)


def _is_ignored(name: str, model: nn.Module) -> bool:
    """Buffers that older versions of transformers stored."""
    patterns = getattr(model, "_keys_to_ignore_on_load_unexpected", None) or ()
    usual = (r"rotary_emb\.inv_freq$", r"position_ids$", r"attn\.(masked_)?bias$")
    return any(re.search(pattern, name) for pattern in (*patterns, *usual))


def _renamed(
    entries: dict[str, Entry], model: nn.Module, slots: dict[str, Slot]
) -> dict[str, Entry]:
    """transformers stores some tensors under older names, and a base model's without its prefix."""
    renamings = []
    prefix = getattr(model, "base_model_prefix", "")
    if prefix and (mapping := sys.modules.get("transformers.conversion_mapping")):
        rules = mapping.get_model_conversion_mapping(model)
        renamings = [rule for rule in rules if isinstance(rule, mapping.WeightRenaming)]

    def name_in_model(stored: str) -> str:
        stored = renamed = stored.replace("_orig_mod.", "")
        for rule in renamings:
            renamed = rule.rename_source_key(renamed)[0]
        forms = [
            form
            for name in (renamed, stored)
            for form in (name, f"{prefix}.{name}", name.removeprefix(f"{prefix}."))
        ]
        for form in forms:
            if _without_numbers(re.sub("_(orig|mask)$", "", form)) in patterns:
                return form
        return stored

    patterns = {_without_numbers(name) for name in slots}
    return {name if name in slots else name_in_model(name): e for name, e in entries.items()}


def _with_masks_applied(entries: dict[str, Entry], slots: dict[str, Slot]) -> dict[str, Entry]:
    """For a model that was saved with prune's masks, and a skeleton that has none."""
    entries = dict(entries)
    for name in slots.keys() - entries.keys():
        if f"{name}_orig" in entries and f"{name}_mask" in entries:
            entries[name] = _masked(entries.pop(f"{name}_orig"), entries.pop(f"{name}_mask"))
    return entries


def _masked(original: Entry, mask: Entry) -> Entry:
    def read() -> torch.Tensor:
        if mask.shape != original.shape:
            raise InputError(f"its mask has the shape {mask.shape}")
        values = original.read()
        return values * mask.read().to(values.dtype)

    return Entry(original.shape, read)
