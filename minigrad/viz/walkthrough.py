"""`explain`: the backward pass, one step at a time, as a page of HTML."""

from __future__ import annotations

import html
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from minigrad.autodiff import Node, backpropagate
from minigrad.core import Array, Elementwise, switch_mode
from minigrad.ops.elementwise import conjugated
from minigrad.tensor import Tensor
from minigrad.viz import cards, notation
from minigrad.viz.drawing import Picture
from minigrad.viz.folding import arrange
from minigrad.viz.formulas import ONE, formula
from minigrad.viz.graph import Graph, contributions, plain
from minigrad.viz.notation import Term
from minigrad.viz.rendering import render

MOST_ENTRIES = 6
"""The longest side of a matrix that is written out."""

MOST_BLOCKS = 12
"""How many arguments of one operation are followed. A `stack` may have thousands."""

OPENING = (
    "Each box holds its value. The backward pass now visits the operations from the last to the "
    "first, and asks of each tensor how much the cost changes with it."
)
SKIPPING = "The pass goes on in the same way. Raise max_nodes to see more of it."
CLOSING = "These are what backward() adds to the .grad of each parameter."


@dataclass
class Page:
    """A self-contained HTML page. A notebook shows it in place."""

    html: str = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the page to a file that any browser opens. Returns the path."""
        path = Path(path).expanduser()
        path.write_text(self.html, encoding="utf-8")
        return path

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and arrow keys apart from the notebook's.
        frame = 'sandbox="allow-scripts" style="width: 100%; height: 700px; border: 0"'
        return f'<div><iframe {frame} srcdoc="{html.escape(self.html)}"></iframe></div>'


def explain(cost: Tensor, model: Any = None, *, max_nodes: int = 80) -> Page:
    """A page that walks through the backward pass from `cost`. Nothing is changed.

    Each step shows a node's incoming gradient, its local derivatives as formulas and as numbers,
    and the sums where paths meet. `model` and `max_nodes` are as for `draw`.
    """
    graph = Graph(cost, model, revive=True)
    if not graph.operations or cost.size != 1 or cost.dtype.kind != "f":
        raise ValueError(
            "explain needs a cost: one real number, computed from a tensor with requires_grad=True"
        )
    picture = Picture(graph, arrange(graph, False, max_nodes), gradients=True)
    svg = render(picture.digraph(), "svg").decode()
    template = Template(files("minigrad.viz").joinpath("walkthrough.html").read_text("utf-8"))
    steps = "\n".join(Narrator(picture).narrate())
    return Page(template.substitute(svg=svg[svg.index("<svg") :], steps=steps, ink=cards.GRADIENT))


class Narrator:
    """Runs the backward pass, and writes a section of the page for each node that it visits."""

    def __init__(self, picture: Picture) -> None:
        self.picture, self.graph = picture, picture.graph
        self.cost = picture.symbols.get(self.graph.root, "C")
        self.totals: dict[Node, Array] = {}
        self.sections: list[str] = []
        self.has_skipped = False

    def narrate(self) -> list[str]:
        """The sections, in the order of the pass."""
        root = self.graph.root
        opening = _words(OPENING) + _line(_math(self.cost), _array(self.graph.value(root)))
        self.sections.append(_section("The forward pass is done", opening))
        with np.errstate(all="ignore"), switch_mode(watcher=None):
            grads = backpropagate({root: self.graph.seed()}, careful=True, visit=self._visit)
        leaves = [v for v in self.picture.ids if isinstance(v, Node) and v in grads and not v.op]
        lines = [_line(_math(self._d(w)), _array(conjugated(grads[w]), "g")) for w in leaves]
        if any(grads[w].dtype.kind == "c" for w in leaves):
            lines.append(_words("A complex gradient is the conjugate of what was passed back."))
        closing, everything = _words(CLOSING) + "".join(lines), " ".join(self.picture.ids.values())
        return [*self.sections, _section("The gradient is complete", closing, known=everything)]

    def _visit(self, node: Node, g: Array, parts: Sequence[Array]) -> None:
        units, blocks = self.picture.units, list[str]()
        for k, (parent, part) in enumerate(zip(node.parents, parts)):
            if parent is None or part is None:
                continue
            before = self.totals.get(parent)
            if units[parent] is parent:
                self.totals[parent] = part if before is None else before + part
            if units[node] is node and len(blocks) < MOST_BLOCKS:
                role = f", as operand {k + 1}" * (node.parents.count(parent) > 1)
                lines = self._chain_rule(node, k, g, part) + self._sum(parent, before, part)
                blocks.append(_block(f"Back to {self._symbol(parent)}{role}", lines))
        if units[node] is node:
            first = node is self.graph.root
            heading = "The cost changes one for one with itself" if first else "Incoming gradient"
            body = _block(heading, _line(_math(self._d(node)), _array(g, "g")))
            body += "".join(blocks)
            self.sections.append(_section(self.picture.title(node), body, *self._ids(node)))
        elif not self.has_skipped:
            self.has_skipped, title = True, "Through the operations not shown"
            self.sections.append(_section(title, _words(SKIPPING), *self._ids(units[node])))

    def _ids(self, unit: Any) -> tuple[str, str]:
        """The vertex to light, and those whose gradients are known once it has been visited."""
        ids, units = self.picture.ids, self.picture.units
        first_use = dict(reversed(self.picture.edges))  # which the backward pass comes to last
        done = [
            source for source, target in first_use.items() if target is unit and source in units
        ]
        return ids[unit], " ".join(ids[vertex] for vertex in [unit, *done])

    def _symbol(self, node: Node) -> str:
        return self.picture.symbols.get(node, "…")

    def _d(self, node: Node) -> str:
        return f"∂{self.cost}/∂{self._symbol(node)}"

    def _chain_rule(self, node: Node, k: int, g: Array, part: Array) -> str:
        parent, result, terms = node.parents[k], self._symbol(node), self.picture.terms(node)
        assert parent is not None and node.op is not None
        local, d = f"∂{result}/∂{self._symbol(parent)}", self._d(node)
        if not isinstance(node.op, Elementwise):
            rule = formula(node, k, g, [Term(d, notation.SUM), Term(result), *terms])
            text = rule.text if rule else f"the rule of {node.op.name}, applied to {d}"
            jacobian = _jacobian(node, k, g)
            lines = "" if jacobian is None else _line(_math(local), _array(jacobian), note="local")
            return lines + _line(_math(text), _array(part, "g"), note="passed back")

        ones = np.ones_like(g)
        slope = formula(node, k, ones, [ONE, Term(result), *terms])
        numbers = [ONE, *(notation.literal(plain(x)) for x in (node.value, *node.args))]
        filled = formula(node, k, ones, numbers) if g.size == 1 else None
        value = node.op.vjp(ones, node.value, node.args, node.params, node.parents, True)[k]
        forms = [_math(term.text) for term in (slope, filled) if term]
        product = [_math(f"{d} · {local}")]
        if g.size == 1:
            factors = [notation.literal(g), notation.literal(value)]
            product.append(_math(notation.expression("multiply", factors, {}).text))
        elif part.shape != g.shape:
            product = [_math(f"Σ {d} · {local}") + _words("summed where it was broadcast", "small")]
        lines = _line(_math(local), *forms, _array(value), note="local")
        return lines + _line(*product, _array(part, "g"), note="passed back")

    def _sum(self, node: Node, before: Array, part: Array) -> str:
        """Where paths meet: what had come so far, the new part, and their total."""
        if before is None:
            return ""
        terms = f"{_array(before, 'g')} {_math('+')} {_array(part, 'g')}"
        return _line(_math(self._d(node)), terms, _array(before + part, "g"), note="paths meet")


def _jacobian(node: Node, k: int, g: Array) -> Array:
    """A row for each entry of the result, found by passing back a 1 in its place; if it fits."""
    if not 0 < g.size <= MOST_ENTRIES or not 0 < node.args[k].size <= MOST_ENTRIES:
        return None
    basis = np.eye(g.size, dtype=g.dtype).reshape(g.size, *g.shape)
    return np.array([contributions(node, row)[k].ravel() for row in basis])


# Markup. Every piece of text passes through `_words` or `_math`, which escape it.


def _words(text: str, tag: str = "p") -> str:
    return f"<{tag}>{html.escape(notation.printable(text))}</{tag}>"


def _math(text: str) -> str:
    return _words(text, "span")


def _array(x: Array, style: str = "") -> str:
    x = plain(x)
    rows = notation.grid(x, MOST_ENTRIES)
    if rows is None:
        inner = _math(f"{notation.literal(x).text} of {notation.extent(x)}")
    elif np.size(x) == 1:
        inner = _math(rows[0][0])
    else:
        cells = ("".join(_words(entry, "td") for entry in row) for row in rows)
        inner = f"<table>{''.join(f'<tr>{row}</tr>' for row in cells)}</table>"
    return f'<div class="number {style}">{inner}</div>'


def _line(*sides: str, note: str = "") -> str:
    """An equation. A side that reads the same as the next is left out."""
    kept = [a for a, b in zip(sides, [*sides[1:], ""]) if a != b and not b.endswith(a + "</div>")]
    label = _words(note, "em") if note else ""
    return f'<div class="line">{label}<div>{" <i>=</i> ".join(kept)}</div></div>'


def _block(heading: str, lines: str) -> str:
    return f'<div class="block">{_words(heading, "h3")}{lines}</div>'


def _section(title: str, body: str, lit: str = "", known: str = "") -> str:
    marks = f'data-lit="{lit}" data-known="{known}"'
    return f"<section {marks} hidden>{_words(title, 'h2')}<div>{body}</div></section>"
