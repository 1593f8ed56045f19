"""Finds the layers whose weight a parent uses itself, from the source of its forward().

Such a layer would still work when packed, but each call would unpack it.
"""

import ast
import functools
import inspect
import textwrap
from collections.abc import Iterator

from torch import nn

_FACTS = {"dtype", "device", "shape", "size", "ndim", "dim", "numel", "is_cuda", "requires_grad"}
_CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict)

Path = tuple[str, ...]


def readers(model: nn.Module) -> dict[nn.Module, str]:
    """For each module whose weight is read, the class that reads it."""
    found = {}
    for parent in model.modules():
        for path in _paths_read(parent.__class__):
            for module in _within(parent) if path is None else _at(parent, path):
                found[module] = type(parent).__name__
    return found


def _at(module: nn.Module, path: Path) -> Iterator[nn.Module]:
    if not path:
        yield module
        if isinstance(module, _CONTAINERS):
            yield from _within(module)
    elif (child := module._modules.get(path[0])) is not None:
        yield from _at(child, path[1:])


def _within(module: nn.Module) -> Iterator[nn.Module]:
    """What a local variable is likely to hold: a child, or a member of a child's list."""
    for child in module.children():
        yield from _at(child, ())


@functools.lru_cache(maxsize=1024)
def _paths_read(kind: type[nn.Module]) -> set[Path | None]:
    """From `self` to the owner of each weight. None is an owner that the source does not name."""
    if kind.forward in (nn.TransformerEncoderLayer.forward, nn.TransformerEncoder.forward):
        return set()  # Only their fused path reads weights, and a hook turns that off.
    if (kind.__module__, kind.__name__) == ("peft.tuners.lora.layer", "Linear"):
        return set()  # Only its variants do, which the survey asks it about.
    paths: set[Path | None] = set()
    methods = ["forward"]
    for method in methods:
        for tree in _definitions(kind, method):
            for parent in ast.walk(tree):
                for node in ast.iter_child_nodes(parent):
                    if not isinstance(node, ast.Attribute):
                        continue
                    owner = _path_of(node.value)
                    if owner == () and node.attr not in methods:
                        methods.append(node.attr)
                    if node.attr == "weight" and owner != () and not _asks_a_fact(parent):
                        paths.add(owner)
    return paths


def _definitions(kind: type[nn.Module], method: str) -> Iterator[ast.AST]:
    """The one that is called, and those that it may call through super()."""
    for base in kind.__mro__:
        function = vars(base).get(method)
        function = function.fget if isinstance(function, property) else function
        if base is not nn.Module and inspect.isfunction(function):
            try:
                source = inspect.getsource(function)
                yield ast.parse(textwrap.dedent(source))
            except (OSError, SyntaxError, TypeError):
                return
            if f".{method}" not in source:
                return


def _path_of(node: ast.expr) -> Path | None:
    match node:
        case ast.Name(id="self"):
            return ()
        case ast.Subscript(value=container):
            return _path_of(container)
        case ast.Attribute(value=owner, attr=name) if (path := _path_of(owner)) is not None:
            return (*path, name)
    return None


def _asks_a_fact(user: ast.AST) -> bool:
    match user:
        case ast.Attribute(attr=name):
            return name in _FACTS
        case ast.Call(func=ast.Name(id="isinstance" | "hasattr")):
            return True
        case ast.Compare(ops=[ast.Is() | ast.IsNot()]):
            return True
    return False
