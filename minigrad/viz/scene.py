"""What a drawing shows: its vertices and edges, their names, and the gradients along them."""

from __future__ import annotations

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from minigrad.autodiff import Node
from minigrad.core import Array
from minigrad.viz import notation
from minigrad.viz.folding import Fold, Unit, Units
from minigrad.viz.graph import Graph, contributions, plain
from minigrad.viz.notation import Term

MOST_OPERANDS = 6
"""How many unnamed operands of one node are drawn. A `stack` may have thousands."""
_OPERATOR = re.compile(r"[-\s+−*·×/^@=<>²³]")  # in a name, which then needs brackets


@dataclass(eq=False)
class Operand:
    """An argument that has no node: a plain number or array, or a tensor with no name or graph."""

    value: Array
    consumer: Unit


Vertex = Unit | Operand


class Scene:
    """The vertices and edges that stand for a graph, and what is written on them."""

    def __init__(self, graph: Graph, units: Units, gradients: bool) -> None:
        self.graph, self.units = graph, units
        self.edges: dict[tuple[Vertex, Unit], list[tuple[Node, int]]] = defaultdict(list)
        self.operands: dict[tuple[Node, int], Operand] = {}
        self.omitted = 0
        self._connect()
        order = [*dict.fromkeys(self.operands.values()), *dict.fromkeys(units.values())]
        self.ids: dict[Vertex, str] = {vertex: f"n{k}" for k, vertex in enumerate(order)}
        self.symbols = self._symbols()

        wanted = {node for uses in self.edges.values() for node, _ in uses[:MOST_OPERANDS]}
        for vertex in self.ids:
            if isinstance(vertex, Node):
                wanted.add(vertex)
            elif isinstance(vertex, Fold) and vertex.calls:
                wanted.update(vertex.parameters, [vertex.calls[-1].result])
        self.grads = graph.gradients(wanted) if gradients else {}
        self.flows = self._flows()

    def _connect(self) -> None:
        for node in self.graph.operations:
            unit = self.units[node]
            for k, parent in enumerate(node.parents):
                if parent is None or (source := self.units[parent]) is unit:
                    continue
                if not _is_absorbed(parent, source, unit):
                    self.edges[source, unit].append((node, k))
        fed = {unit for source, unit in self.edges if not _is_leaf(source)}
        shared: dict[int, Operand] = {}
        for unit in dict.fromkeys(self.units.values()):
            # A module's masks and constants are its own business. Its input, the data, is not.
            inside = (
                [] if isinstance(unit, Fold) and (unit in fed or not unit.calls) else _ops(unit)
            )
            loose = [
                (node, k)
                for node in inside
                for k, parent in enumerate(node.parents)
                if parent is None and (node is unit or np.ndim(node.args[k]))
            ]
            self.omitted += len(loose[MOST_OPERANDS:]) * isinstance(unit, Node)
            for node, k in loose[: MOST_OPERANDS if isinstance(unit, Node) else 1]:
                x = node.args[k]
                operand = Operand(plain(x), unit)
                self.operands[node, k] = (
                    shared.setdefault(id(x), operand) if np.ndim(x) else operand
                )
                self.edges[self.operands[node, k], unit].append((node, k))

    def _symbols(self) -> dict[Vertex, str]:
        """What formulas call each vertex. The nameless, and namesakes, are numbered as made."""
        names = {v: self.graph.name(v) for v in self.ids if isinstance(v, Node)}
        counts, symbols = Counter(names.values()), {}
        mentioned = {source for source, target in self.edges if isinstance(target, Node)}
        numbers: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))
        for vertex in self.ids:
            kind = self.kind(vertex)
            if kind in ("constant", "gap") or (kind == "module" and vertex not in mentioned):
                continue
            symbol = names.get(vertex)  # type: ignore[arg-type]
            letter = {"parameter": "p", "input": "x"}.get(kind, "v")
            if symbol is not None and counts[symbol] > 1:
                letter, symbol = symbol, None
            while symbol is None:
                fresh = letter + str(next(numbers[letter])).translate(notation.SUBSCRIPTS)
                symbol = None if fresh in counts else fresh
            symbols[vertex] = symbol
        return symbols

    def _flows(self) -> dict[tuple[Vertex, Unit], float]:
        """The gradient that flows back along each edge, or its norm, where that is known."""
        uses = Counter(source for source, _ in self.edges)
        parts: dict[Node, list[Array]] = {}
        flows = {}
        for (source, target), places in self.edges.items():
            parents = {node.parents[k] for node, k in places}
            if len(parents) != 1 or not (parent := parents.pop()):
                continue
            along: list[Array] = [None]
            if len(places) <= MOST_OPERANDS:
                for node in {node for node, _ in places} - parts.keys():
                    parts[node] = contributions(node, self.grads.get(node))
                along = [parts[node][k] for node, k in places]
            if all(part is not None for part in along):
                with np.errstate(all="ignore"):
                    flows[source, target] = _as_number(sum(along))
            elif uses[source] == 1 and self.grads.get(parent) is not None:
                flows[source, target] = _as_number(self.grads[parent])  # its only way out
        return flows

    def kind(self, vertex: Vertex) -> str:
        """Which of `cards.STYLES` a vertex is drawn in."""
        if isinstance(vertex, Operand):
            return "input" if np.ndim(vertex.value) else "constant"
        if isinstance(vertex, Fold):
            return "module" if vertex.calls else "gap"
        if vertex:
            return "operation" if vertex.op else "parameter"
        return "frozen" if vertex in self.graph.paths else "input"

    def terms(self, node: Node) -> list[Term]:
        """What the formula of a node calls its arguments."""
        return [self._term(node, k) for k in range(len(node.args))]

    def _term(self, node: Node, k: int) -> Term:
        parent = node.parents[k]
        vertex = self.operands.get((node, k)) if parent is None else self.units[parent]
        if vertex not in self.symbols:
            return Term("…") if parent else notation.literal(plain(node.args[k]))
        symbol = self.symbols[vertex]
        if parent in self.graph.paths and parent.name is None and node in self.graph.made_in:
            symbol = symbol.removeprefix(self.graph.made_in[node].path + ".")
        symbol = notation.printable(symbol if len(symbol) <= 24 else symbol[:23] + "…")
        return Term(symbol, notation.COMPARISON if _OPERATOR.search(symbol) else notation.ATOM)

    def title(self, vertex: Node | Operand) -> str:
        """A name, and for an operation its formula too."""
        symbol = self.symbols[vertex]
        if isinstance(vertex, Operand) or vertex.op is None:
            return symbol
        terms, ndim = self.terms(vertex), np.ndim(vertex.args[0])
        formula = notation.expression(vertex.op.name, terms, vertex.params, ndim)
        return f"{symbol} = {formula.text}"


def _as_number(g: Array) -> float:
    return float(g.item()) if g.size == 1 and g.dtype.kind == "f" else notation.norm(g)


def _ops(unit: Unit) -> list[Node]:
    return unit.nodes if isinstance(unit, Fold) else [unit]


def _is_leaf(vertex: Vertex) -> bool:
    return isinstance(vertex, Node) and vertex.op is None


def _is_absorbed(parent: Node, source: Unit, target: Unit) -> bool:
    """Is this a parameter that folded calls share? Each counts it, and needs no edge for it."""
    if parent.op is not None or not isinstance(source, Fold) or not isinstance(target, Fold):
        return False
    return bool(source.calls) or parent in target.parameters
