"""From a Graphviz source to a picture, by the system's `dot` or else by the `viz` extra."""

from __future__ import annotations

import os
import shutil
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import graphviz

INSTALL = 'install the viz extra: pip install ".[viz]" in the minigrad folder'
PICTURES = ("svg", "png", "pdf")
SOURCES = ("dot", "gv")


class Drawing(graphviz.Digraph):  # type: ignore[misc]
    """A `graphviz.Digraph` that a notebook can show even where there is no system `dot`."""

    def _repr_mimebundle_(self, *args: Any, **kwargs: Any) -> dict[str, str]:
        return {"image/svg+xml": render(self, "svg").decode()}


def render(graph: graphviz.Digraph, format: str) -> bytes:
    """The contents of a picture file."""
    if shutil.which("dot"):
        return bytes(graph.pipe(format=format, quiet=True))
    if find_spec("pygraphviz"):
        laid_out = import_module("pygraphviz").AGraph().from_string(graph.source)
        return bytes(laid_out.draw(format=format, prog="dot"))
    raise ImportError(
        f"{format.upper()} pictures need Graphviz (a .dot file does not); {INSTALL}, "
        "or put Graphviz's `dot` on the PATH"
    )


def save(graph: graphviz.Digraph, path: str | os.PathLike[str]) -> Path:
    """Write a drawing as SVG, PNG, PDF or DOT, as the suffix of `path` says. Returns the path."""
    if not isinstance(graph, graphviz.Digraph):
        raise TypeError(f"save needs the result of mg.draw(...), but got {type(graph).__name__}")
    path = Path(path).expanduser()
    format = path.suffix.lower().removeprefix(".")
    if format not in PICTURES + SOURCES:
        raise ValueError(f"cannot tell the format of {path}; end it in .svg, .png, .pdf or .dot")
    if format == "png":  # twice the screen's resolution, so that small print stays sharp
        graph = graph.copy()
        graph.graph_attr.setdefault("dpi", "144")
    path.write_bytes(graph.source.encode() if format in SOURCES else render(graph, format))
    return path
