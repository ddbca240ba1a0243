"""Nested lists, tuples and dicts, taken apart into their leaves and put together again."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

Structure: TypeAlias = Any
"""`LEAF`, None, or (type, keys, structures of the children). Equal structures compare equal."""

LEAF = "leaf"


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    """The leaves in order, and what is needed to rebuild the tree. None is an empty branch."""
    leaves: list[Any] = []
    return leaves, _walk(tree, leaves)


def _walk(x: Any, leaves: list[Any]) -> Structure:
    if isinstance(x, dict):
        return type(x), tuple(x), tuple([_walk(item, leaves) for item in x.values()])
    if isinstance(x, list | tuple):
        return type(x), None, tuple([_walk(item, leaves) for item in x])
    if x is None:
        return None
    leaves.append(x)
    return LEAF


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    """The inverse of `flatten`."""
    return _build(structure, iter(leaves))


def _build(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None or structure is LEAF:
        return structure and next(leaves)
    kind, keys, children = structure
    items = [_build(child, leaves) for child in children]
    if keys is not None:
        mapping = kind()
        mapping.update(zip(keys, items))
        return mapping
    return kind(*items) if hasattr(kind, "_fields") else kind(items)
