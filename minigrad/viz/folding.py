"""Making a graph small enough to read: fold its modules, and then leave out its middle."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from minigrad.autodiff import Node
from minigrad.viz.graph import Call, Graph


@dataclass(eq=False)
class Fold:
    """Nodes that are drawn as one: module calls, or with no calls, the gap in a shortened graph."""

    calls: list[Call]
    nodes: list[Node] = field(default_factory=list)
    parameters: list[Node] = field(default_factory=list)


Unit = Node | Fold
Units = dict[Node, Unit]
"""For each node, in the graph's order, what stands for it in the drawing."""


def arrange(graph: Graph, fold: Any, max_nodes: int) -> Units:
    """Fold what `fold` asks for or, if it is None, as little as fits; shorten what still won't."""
    if max_nodes < 3:
        raise ValueError(f"max_nodes must be at least 3, but is {max_nodes}")
    units = _fold(graph, _chosen(graph, fold))
    if fold is None:
        tallest = max((call.lineage()[0].height for call in graph.calls.values()), default=-1)
        # A model that is folded whole shows nothing, so the outermost module stays open.
        for height in range(tallest or 1):
            if _count(units) > max_nodes:
                units = _fold(graph, lambda call, height=height: call.height <= height)  # type: ignore[misc]
        if _count(units) > max_nodes * 3 // 4:
            units = _join_activations(units)
    return _shorten(units, max_nodes) if _count(units) > max_nodes else units


def _count(units: Units) -> int:
    return len(set(units.values()))


def _chosen(graph: Graph, fold: Any) -> Callable[[Call], bool]:
    if fold is None or isinstance(fold, bool):
        return lambda call: bool(fold) and call.height == 0
    wanted = list(fold) if isinstance(fold, list | tuple | set) else [fold]
    calls = {c for call in graph.calls.values() for c in call.lineage()}
    for item in wanted:
        if not any(_matches(call, item) for call in calls):
            paths = sorted({call.path for call in calls if call.path})
            raise ValueError(f"no module in this graph matches fold={item!r}; it has {paths}")
    return lambda call: any(_matches(call, item) for item in wanted)


def _matches(call: Call, item: Any) -> bool:
    if isinstance(item, str):
        return call.path == item
    return isinstance(call.module, item) if isinstance(item, type) else call.module is item


def _fold(graph: Graph, folded: Callable[[Call], bool]) -> Units:
    units: Units = dict(zip(graph.nodes, graph.nodes))
    folds: dict[Call, Fold] = {}
    for node in graph.operations if graph.calls else ():
        lineage = graph.calls[node].lineage() if node in graph.calls else []
        if call := next(filter(folded, lineage), None):
            units[node] = unit = folds.setdefault(call, Fold([call]))
            unit.nodes.append(node)
    if not folds:
        return units

    # A parameter goes into the folds that own it, unless something else uses it too.
    homes: dict[Node, Fold] = {}
    exposed = {
        parent for node in graph.operations if units[node] is node for parent in node.parents
    }
    modules = {id(call.module): call.module for call in folds}
    owned = {key: {w.node for w in module.parameters()} for key, module in modules.items()}
    for call, unit in folds.items():
        for leaf in dict.fromkeys(p for node in unit.nodes for p in node.parents):
            if leaf is not None and leaf in owned[id(call.module)]:
                unit.parameters.append(leaf)
                homes.setdefault(leaf, unit)
            else:
                exposed.add(leaf)
    return units | {leaf: unit for leaf, unit in homes.items() if leaf not in exposed}


def _feeds(units: Units, nodes: Iterable[Node]) -> set[tuple[Unit, Unit]]:
    pairs = ((units[p], units[node]) for node in nodes for p in node.parents if p)
    return {(source, target) for source, target in pairs if source is not target}


def _join_activations(units: Units) -> Units:
    """Make one node of a layer and the modules without parameters that follow it."""
    if not any(isinstance(unit, Fold) for unit in units.values()):
        return units
    uses = Counter(source for source, _ in _feeds(units, units))
    joined: dict[Unit, Fold] = {}
    for unit in dict.fromkeys(units.values()):
        if isinstance(unit, Fold) and not unit.parameters:
            sources = [source for source, _ in _feeds(units, unit.nodes)]
            if len(sources) == 1 and isinstance(sources[0], Fold) and uses[sources[0]] == 1:
                layer = joined.get(sources[0], sources[0])
                if layer.calls[0].outer is unit.calls[0].outer and len(layer.calls) < 4:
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
