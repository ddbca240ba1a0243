"""Making a graph small enough to read: fold its modules, and then leave out its middle."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from minigrad.autodiff import Node
from minigrad.viz.graph import Call, Graph


@dataclass(eq=False, slots=True)
class Fold:
    """Nodes that are drawn as one: module calls, or with no calls, the gap in a shortened graph."""

    calls: list[Call]
    nodes: list[Node] = field(default_factory=list)
    parameters: set[Node] = field(default_factory=set)


JOINED = 4
"""The most module calls that are joined into one node."""

Unit = Node | Fold
Units = dict[Node, Unit]
"""For each node, in the graph's order, what stands for it in the drawing."""


def arrange(graph: Graph, fold: Any, max_nodes: int) -> Units:
    """Fold what `fold` asks for or, if it is None, as little as fits; shorten what still won't."""
    if max_nodes < 3:
        raise ValueError(f"max_nodes must be at least 3, but is {max_nodes}")
    units = _fold(graph, _chosen(graph, fold))
    if fold is None and graph.calls:
        # A model that is folded whole shows nothing, so its outermost module stays open.
        heights = range(max(call.height for call in graph.calls) or 1)
        for height in heights:
            # Skip a height that has too many calls to fit, unless it is the last.
            hopeless = sum(call.height == height for call in graph.calls) > max_nodes
            if _count(units) > max_nodes and (height == heights[-1] or not hopeless):
                calls = [call for call in graph.calls if call.height <= height]
                # Of thousands of calls, only those near the ends will outlast the shortening.
                units = _fold(graph, {*calls[: 25 * max_nodes], *calls[-25 * max_nodes :]})
        if max_nodes * 3 // 4 < _count(units) <= max_nodes * JOINED:
            units = _join_activations(units)
    return _shorten(units, max_nodes) if _count(units) > max_nodes else units


def _count(units: Units) -> int:
    return len(set(units.values()))


def _chosen(graph: Graph, fold: Any) -> set[Call]:
    if fold is None or isinstance(fold, bool):
        return {call for call in graph.calls if fold and call.height == 0}
    chosen: set[Call] = set()
    for item in fold if isinstance(fold, list | tuple | set) else [fold]:
        if not (found := {call for call in graph.calls if _matches(call, item)}):
            paths = sorted({call.path for call in graph.calls if call.path})
            raise ValueError(f"no module in this graph matches fold={item!r}; it has {paths}")
        chosen |= found
    return chosen


def _matches(call: Call, item: Any) -> bool:
    if isinstance(item, str):
        return call.path == item
    return isinstance(call.module, item) if isinstance(item, type) else call.module is item


def _fold(graph: Graph, chosen: set[Call]) -> Units:
    units: Units = dict(zip(graph.nodes, graph.nodes))
    if not chosen:
        return units
    folds: dict[Call | None, Fold] = {}
    for call in graph.calls:
        if call.outer in folds or call in chosen:
            folds[call] = folds.get(call.outer) or Fold([call])
    modules = {id(call.module): call.module for call in chosen}
    owned = {key: {w.node for w in module.parameters()} for key, module in modules.items()}

    # A parameter goes into the folds that own it, unless something else uses it too.
    homes: dict[Node, Fold] = {}
    exposed: set[Node] = set()
    for node in graph.operations:
        if fold := folds.get(graph.made_in.get(node)):
            units[node] = fold
            fold.nodes.append(node)
        for leaf in node.parents:
            if leaf is None or leaf.op is not None:
                continue
            if fold and leaf in owned[id(fold.calls[0].module)]:
                fold.parameters.add(leaf)
                homes.setdefault(leaf, fold)
            else:
                exposed.add(leaf)
    return units | {leaf: fold for leaf, fold in homes.items() if leaf not in exposed}


def _feeds(units: Units, nodes: Iterable[Node]) -> set[tuple[Unit, Unit]]:
    pairs = ((units[p], units[node]) for node in nodes for p in node.parents if p and p.op)
    return {(source, target) for source, target in pairs if source is not target}


def _join_activations(units: Units) -> Units:
    """Make one node of a layer and the modules without parameters that follow it."""
    uses = Counter(source for source, _ in _feeds(units, units))
    joined: dict[Unit, Fold] = {}
    for unit in dict.fromkeys(units.values()):
        if isinstance(unit, Fold) and not unit.parameters:
            sources = [source for source, _ in _feeds(units, unit.nodes)]
            if len(sources) == 1 and isinstance(sources[0], Fold) and uses[sources[0]] == 1:
                layer = joined.get(sources[0], sources[0])
                if layer.calls[0].outer is unit.calls[0].outer and len(layer.calls) < JOINED:
                    layer.calls += unit.calls
                    layer.nodes += unit.nodes
                    joined[unit] = layer
    return {node: joined.get(unit, unit) for node, unit in units.items()}


def _shorten(units: Units, max_nodes: int) -> Units:
    """Keep both ends. What is cut is one stretch of a topological order, so no cycle appears."""
    order = list(dict.fromkeys(units.values()))
    keep = max(1, max_nodes // 4)
    ends, gap = {*order[:keep], *order[-keep:]}, Fold([])
    gap.nodes = [node for node, unit in units.items() if unit not in ends]
    return units | dict.fromkeys(gap.nodes, gap)
