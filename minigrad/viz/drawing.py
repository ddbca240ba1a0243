"""`draw`: the graph behind a tensor as a Graphviz picture."""

from __future__ import annotations

import itertools
import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import graphviz
import numpy as np

from minigrad.autodiff import Node
from minigrad.core import Array, Spec
from minigrad.tensor import Tensor
from minigrad.viz import cards, notation
from minigrad.viz.folding import Fold, Unit, Units, arrange
from minigrad.viz.graph import Call, Graph, contributions, plain
from minigrad.viz.notation import Term
from minigrad.viz.rendering import Drawing

MOST_OPERANDS = 6
"""How many unnamed operands of one node are drawn. A `stack` may have thousands."""


def draw(
    tensor: Tensor,
    model: Any = None,
    *,
    fold: Any = None,
    max_nodes: int = 40,
    gradients: bool = True,
    direction: str | None = None,
) -> graphviz.Digraph:
    """The graph that computed `tensor`, with its values and gradients. Nothing is changed.

    Before `backward()`, the gradients are those that it is going to find. After it, they are those
    that it has left, which for large intermediate results is none.

    Args:
        tensor: the end of the graph, usually a cost.
        model: a module to take paths from, if they are to start above the modules that were called.
        fold: the modules to draw as one node each: a module, a class, a path, or a list of those;
            True for every layer, False for none. By default, as few as bring it under `max_nodes`.
        max_nodes: a graph that is still larger loses its middle.
        gradients: False shows the forward pass alone.
        direction: "LR" for left to right, "TB" for top to bottom; by default, whichever fits.
    """
    graph = Graph(tensor, model)
    return Picture(graph, arrange(graph, fold, max_nodes), gradients).digraph(direction)


@dataclass(eq=False)
class Operand:
    """An argument that has no node: a plain number or array, or a tensor with no name or graph."""

    value: Array
    consumer: Unit


Vertex = Unit | Operand


class Picture:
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

    # What to draw

    def _connect(self) -> None:
        for node in self.graph.operations:
            unit = self.units[node]
            for k, parent in enumerate(node.parents):
                if parent is None or (source := self.units[parent]) is unit:
                    continue
                if not (isinstance(unit, Fold) and _owns(unit, source, parent)):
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
        """What formulas call each vertex. The nameless are numbered, in the order made."""
        names = {v: self.graph.name(v) for v in self.ids if isinstance(v, Node)}
        taken, symbols = set(names.values()), {}
        numbers = {letter: itertools.count(1) for letter in "pxv"}
        for vertex in self.ids:
            kind = self.kind(vertex)
            if kind in ("constant", "gap"):
                continue
            symbol = names.get(vertex)  # type: ignore[arg-type]
            letter = {"parameter": "p", "input": "x"}.get(kind, "v")
            while symbol is None:
                fresh = letter + str(next(numbers[letter])).translate(notation.SUBSCRIPTS)
                symbol = None if fresh in taken else fresh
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
        return "operation" if vertex.op else "parameter" if vertex else "input"

    def terms(self, node: Node) -> list[Term]:
        """What the formula of a node calls its arguments."""
        return [self._term(node, k) for k in range(len(node.args))]

    def _term(self, node: Node, k: int) -> Term:
        parent = node.parents[k]
        vertex = self.operands.get((node, k)) if parent is None else self.units[parent]
        if vertex not in self.symbols:
            return Term("…") if parent else notation.literal(plain(node.args[k]))
        symbol = self.symbols[vertex]
        if parent in self.graph.paths and parent.name is None and node in self.graph.calls:
            symbol = symbol.removeprefix(self.graph.calls[node].path + ".")
        symbol = notation.printable(symbol if len(symbol) <= 24 else symbol[:23] + "…")
        return Term(symbol, notation.COMPARISON if " " in symbol else notation.ATOM)

    def title(self, vertex: Node | Operand) -> str:
        """A name, and for an operation its formula too."""
        symbol = self.symbols[vertex]
        if isinstance(vertex, Operand) or vertex.op is None:
            return symbol
        formula = notation.expression(vertex.op.name, self.terms(vertex), vertex.params)
        return f"{symbol} = {formula.text}"

    # How to draw it

    def digraph(self, direction: str | None = None) -> graphviz.Digraph:
        """The finished drawing."""
        if direction not in (None, "LR", "TB"):
            raise ValueError(f'direction is "LR" or "TB", but got {direction!r}')
        folded = any(self.kind(vertex) == "module" for vertex in self.ids)
        direction = direction or ("LR" if self._depth() <= 6 and not folded else "TB")
        kinds = [self.kind(vertex) for vertex in self.ids]
        dot = Drawing(
            "minigrad",
            graph_attr={
                "rankdir": direction,
                "ranksep": "0.22" if direction == "LR" else "0.02",
                "nodesep": "0.25",
                "pad": "0.15",
                "fontname": cards.FONT,
                "label": cards.legend(kinds, bool(self.flows), self._notes()),
            },
            node_attr={"shape": "box", "fontname": cards.FONT, "width": "0", "height": "0"},
            edge_attr={"fontname": cards.FONT, "arrowsize": "0.6", "color": cards.FAINT},
        )
        boxes: dict[Call | None, list[Vertex]] = defaultdict(list)
        for vertex in self.ids:
            boxes[self._box(vertex)].append(vertex)
        self._fill(dot, None, boxes, itertools.count())
        for source, target in self.edges:
            ends = self.ids[source], self.ids[target]
            dot.edge(*ends, id="-".join(ends), **self._edge_style(source, target))
        return dot

    def _depth(self) -> int:
        depth: dict[Vertex, int] = {}
        for source, target in self.edges:
            depth[target] = max(depth.get(target, 1), depth.get(source, 1) + 1)
        return max(depth.values(), default=1)

    def _box(self, vertex: Vertex) -> Call | None:
        """The module call in whose box a vertex lies."""
        if isinstance(vertex, Fold):
            return vertex.calls[0].outer if vertex.calls else None
        if isinstance(vertex, Operand):
            return None if np.ndim(vertex.value) else self._box(vertex.consumer)
        if vertex not in self.graph.paths:
            return self.graph.calls.get(vertex)
        boxes = [self._box(target) for source, target in self.edges if source is vertex]
        lineages = [box.lineage() if box else [] for box in boxes]
        common = [calls[0] for calls in zip(*lineages) if len(set(calls)) == 1]
        return common[-1] if common else None

    def _fill(
        self, dot: Any, box: Call | None, boxes: dict[Call | None, list[Vertex]], numbers: Any
    ) -> None:
        for vertex in boxes.get(box, ()):
            dot.node(self.ids[vertex], id=self.ids[vertex], **self._vertex_style(vertex))
        calls = (call for inner in boxes if inner for call in inner.lineage())
        for call in dict.fromkeys(call for call in calls if call.outer is box):
            inner = graphviz.Digraph(f"cluster{next(numbers)}")
            inner.attr(
                label=f"<{cards.text(_module_title([call]), '#6d28d9', 11, bold=True)}>",
                labeljust="l",
                labelloc="t",
                style="rounded,filled",
                color="#c4b5fd",
                fillcolor="#f6f3ff" if len(call.lineage()) % 2 == 0 else "#fcfbff",
                tooltip=" ",
            )
            self._fill(inner, call, boxes, numbers)
            dot.subgraph(inner)

    def _vertex_style(self, vertex: Vertex) -> dict[str, str]:
        kind = self.kind(vertex)
        operation = vertex.op.name if isinstance(vertex, Node) and vertex.op else ""
        return {
            "label": self._label(vertex),
            "style": "rounded,filled" + ",dashed" * (kind == "gap"),
            "fillcolor": cards.STYLES[kind].fill,
            "color": cards.STYLES[kind].border,
            "penwidth": "2" if vertex is self.units[self.graph.root] else "1",
            "margin": "0.09,0.04",
            "tooltip": operation if operation.isidentifier() else kind,
            "class": kind,
        }

    def _label(self, vertex: Vertex) -> str:
        if isinstance(vertex, Node):
            return cards.card(self.title(vertex), self.graph.value(vertex), self.grads.get(vertex))
        if isinstance(vertex, Operand) and np.ndim(vertex.value):
            return cards.card(self.title(vertex), vertex.value, None)
        if isinstance(vertex, Operand):
            return f"<{cards.text(notation.literal(vertex.value).text)}>"
        if not vertex.calls:
            return f"<{cards.text(f'⋯ {_contents(vertex)} not shown ⋯', cards.MUTED, 12)}>"
        result = self.graph.value(vertex.calls[-1].result)
        weights = sum(self.graph.value(leaf).size for leaf in vertex.parameters)
        facts = [
            notation.shape(result),
            "" if isinstance(result, Spec) else notation.extent(result),
            notation.count(weights, "parameter") if weights else "",
        ]
        grads = [self.grads.get(leaf) for leaf in vertex.parameters]
        norms = [notation.norm(g) for g in grads if g is not None]
        summary = f"grad norm {notation.number(math.hypot(*norms), 2)}" if norms else ""
        named = any(isinstance(target, Node) for source, target in self.edges if source is vertex)
        title = f"{self.symbols[vertex]} = " * named + _module_title(vertex.calls)
        return cards.strip(title, facts, summary)

    def _edge_style(self, source: Vertex, target: Unit) -> dict[str, str]:
        if (flow := self.flows.get((source, target))) is None:
            return {"tooltip": " "}
        size = abs(flow)
        # Widths span the gradients of this drawing, and at least three powers of ten.
        powers = [math.log10(abs(f)) for f in self.flows.values() if 0 < abs(f) < math.inf]
        width = 1.0 if size == 0 else 4.5
        if 0 < size < math.inf:
            width -= 3.8 * (max(powers) - math.log10(size)) / max(3, max(powers) - min(powers))
        label = cards.text(notation.number(flow, 2), cards.GRADIENT, 9)
        return {
            "label": f"<{cards.table([[cards.cell(label)]], padding=3)}>",
            "arrowsize": f"{0.65 - width / 20:.2f}",
            "color": cards.colour(size),
            "penwidth": f"{width * 0.8:.2f}",
            "style": "dashed" if size == 0 else "solid",
            "tooltip": "the gradient that flows back here (for an array, its norm)",
        }

    def _notes(self) -> list[str]:
        folds = [vertex for vertex in self.ids if isinstance(vertex, Fold)]
        notes = []
        if modules := sum(len(fold.calls) for fold in folds):
            notes.append(f"{notation.count(modules, 'module')} folded; fold=False opens them")
        if not all(fold.calls for fold in folds):
            total = notation.count(len(self.graph.operations), "operation")
            notes.append(f"shortened from {total}; raise max_nodes to see more")
        if self.omitted:
            notes.append(f"{notation.count(self.omitted, 'constant operand')} not shown")
        if self.graph.released and any(g is None for node, g in self.grads.items() if node.op):
            notes.append("backward() has released the large arrays; draw before it to see them")
        return notes


def _as_number(g: Array) -> float:
    return float(g.item()) if g.size == 1 and g.dtype.kind == "f" else notation.norm(g)


def _ops(unit: Unit) -> list[Node]:
    return unit.nodes if isinstance(unit, Fold) else [unit]


def _is_leaf(vertex: Vertex) -> bool:
    return isinstance(vertex, Node) and vertex.op is None


def _owns(fold: Fold, source: Unit, parent: Node) -> bool:
    """Is this a parameter that several folded calls share? Each counts it, and needs no edge."""
    return isinstance(source, Fold) and parent in fold.parameters


def _module_title(calls: list[Call]) -> str:
    classes = " → ".join(type(call.module).__name__ for call in calls)
    return f"{calls[0].path}: {classes}" if calls[0].path else classes


def _contents(gap: Fold) -> str:
    operations = sum(node.op is not None for node in gap.nodes)
    counts = {"operation": operations, "tensor": len(gap.nodes) - operations}
    return " and ".join(notation.count(n, noun) for noun, n in counts.items() if n)
