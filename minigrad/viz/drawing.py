"""`draw`: the graph behind a tensor as a Graphviz picture."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from typing import Any

import graphviz
import numpy as np

from minigrad.autodiff import Node
from minigrad.tensor import Tensor
from minigrad.viz import cards, notation
from minigrad.viz.folding import Fold, Unit, arrange
from minigrad.viz.graph import Call, Graph
from minigrad.viz.rendering import Drawing
from minigrad.viz.scene import Operand, Scene, Vertex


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


class Picture(Scene):
    """A scene, in Graphviz's terms."""

    def digraph(self, direction: str | None = None) -> graphviz.Digraph:
        """The finished drawing."""
        if direction not in (None, "LR", "TB"):
            raise ValueError(f'direction is "LR" or "TB", but got {direction!r}')
        direction = direction or ("LR" if self._depth() <= 6 and not self.graph.calls else "TB")
        kinds = [self.kind(vertex) for vertex in self.ids]
        dot = Drawing(
            "minigrad",
            graph_attr={
                "rankdir": direction,
                "ranksep": "0.22" if direction == "LR" else "0.02",
                "nodesep": "0.25",
                "pad": "0.15",
                "nslimit": "2",  # unbounded, dot may polish a layout with long edges for minutes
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
            # A heavy weight keeps the line of operations straight, with the leaves at its sides.
            weight = "4" if self.kind(source) in ("operation", "module") else "1"
            dot.edge(*ends, id="-".join(ends), weight=weight, **self._edge_style(source, target))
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
            return self.graph.made_in.get(vertex)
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
        grads = [self.grads.get(leaf) for leaf in vertex.parameters]
        norms = [notation.norm(g) for g in grads if g is not None]
        return cards.strip(
            _module_title(vertex.calls),
            self.symbols.get(vertex, ""),
            self.graph.value(vertex.calls[-1].result),
            sum(self.graph.value(leaf).size for leaf in vertex.parameters),
            math.hypot(*norms) if norms else None,
        )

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
            "penwidth": f"{width * 0.9:.2f}",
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
        if not self.graph.root:
            notes.append(
                "no graph: nothing behind it requires a gradient, or no_grad or jit made it"
            )
        if self.omitted:
            notes.append(f"{notation.count(self.omitted, 'constant operand')} not shown")
        if self.graph.released and any(g is None for node, g in self.grads.items() if node.op):
            notes.append("backward() has released the large arrays; draw before it to see them")
        return notes


def _module_title(calls: list[Call]) -> str:
    classes = " → ".join(type(call.module).__name__ for call in calls)
    return f"{calls[0].path}: {classes}" if calls[0].path else classes


def _contents(gap: Fold) -> str:
    operations = sum(node.op is not None for node in gap.nodes)
    counts = {"operation": operations, "tensor": len(gap.nodes) - operations}
    return " and ".join(notation.count(n, noun) for noun, n in counts.items() if n)
