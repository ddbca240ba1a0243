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
    if isinstance(x, (list, tuple)):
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


def leaves_like(structure: Structure, tree: Any, role: str, prefix: bool = False) -> list[Any]:
    """The items of `tree` that stand where the leaves of `structure` do. Dicts match by key.

    With `prefix`, one item may stand for all leaves of a branch.
    """
    if structure is None or structure is LEAF:
        return [tree] if structure else []
    _, keys, children = structure
    if prefix and not isinstance(tree, dict | list | tuple):
        items = [tree] * len(children)
    elif keys is None and isinstance(tree, list | tuple) and len(tree) == len(children):
        items = list(tree)
    elif keys is not None and isinstance(tree, dict) and tree.keys() == set(keys):
        items = [tree[key] for key in keys]
    else:
        due = f"a sequence of {len(children)}" if keys is None else f"a dict of {list(keys)}"
        given = f" of length {len(tree)}" if isinstance(tree, dict | list | tuple) else ""
        raise ValueError(f"{role}: expected {due}, but got a {type(tree).__name__}{given}")
    return [x for pair in zip(children, items) for x in leaves_like(*pair, role, prefix)]
