"""The look of a drawing: the colours, and the tables that Graphviz draws as nodes."""

from __future__ import annotations

import html
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from minigrad.core import Array, Spec
from minigrad.viz import notation

FONT = "Helvetica,Arial,sans-serif"
INK, MUTED, FAINT, GRADIENT, ALARM = "#1f2937", "#6b7280", "#b6bdc8", "#b4380c", "#e0008a"


class Style(NamedTuple):
    """How one kind of node is told from the others."""

    fill: str
    border: str


STYLES = {
    "parameter": Style("#dbeafe", "#3b82f6"),
    "frozen": Style("#e2e8f0", "#7c93b5"),
    "input": Style("#dcfce7", "#22a355"),
    "constant": Style("#f3f4f6", "#d1d5db"),
    "operation": Style("#ffffff", "#6b7280"),
    "module": Style("#ede9fe", "#8b5cf6"),
    "gap": Style("#ffffff", "#9ca3af"),
}

SCALE = {-8: "#bfdbfe", -4: "#3b82f6", -1: "#8b5fa8", 0.5: "#e8742c", 4: "#dc2626", 8: "#6b0f0f"}
"""The colour of a gradient by its power of ten. It is the same in every drawing."""


def colour(size: float) -> str:
    """Pale blue for a gradient that vanishes, through orange, to dark red for one that explodes."""
    if not math.isfinite(size):
        return ALARM
    if size == 0:
        return FAINT
    channels = zip(*(bytes.fromhex(code[1:]) for code in SCALE.values()))
    mixed = (np.interp(math.log10(size), list(SCALE), channel) for channel in channels)
    return "#" + bytes(round(level) for level in mixed).hex()


def escape(words: str) -> str:
    """Any text, such that a label shows it as it is. Graphviz acts on backslashes even here."""
    return html.escape(notation.printable(words), quote=False).replace("\\", "\\\\") or " "


def text(words: str, ink: str = INK, size: int = 11, bold: bool = False) -> str:
    """Text in a label."""
    inner = f"<B>{escape(words)}</B>" if bold else escape(words)
    return f'<FONT COLOR="{ink}" POINT-SIZE="{size}">{inner}</FONT>'


def cell(content: str, align: str = "LEFT", **attributes: object) -> str:
    """One cell of a table, around markup."""
    extra = "".join(f' {key.upper()}="{value}"' for key, value in attributes.items())
    return f'<TD ALIGN="{align}"{extra}>{content}</TD>'


def table(rows: Sequence[Sequence[str]], padding: int = 1, spacing: int = 0) -> str:
    """Rows of cells."""
    body = "".join(f"<TR>{''.join(row)}</TR>" for row in rows)
    return f'<TABLE BORDER="0" CELLSPACING="{spacing}" CELLPADDING="{padding}">{body}</TABLE>'


def _entries(x: Array, ink: str, summary: str) -> str:
    ink = ink if ink == GRADIENT or np.isfinite(x).all() else ALARM
    rows = notation.grid(x)
    if rows is None or np.size(x) == 1:
        return text(summary if rows is None else rows[0][0], ink)
    return table([[cell(text(f"  {entry}", ink, 10), "RIGHT") for entry in row] for row in rows], 0)


def card(title: str, value: Array, grad: Array) -> str:
    """A title and a shape, over the value and the gradient as far as they are known."""
    heading = [cell(text(title, size=12, bold=True))]
    if shape := notation.shape(value):
        heading += [cell("", width=12), cell(text(shape, MUTED, 10), "RIGHT")]
    rows = [[cell(table([heading], 0), colspan=2)]]
    if not isinstance(value, Spec):
        rows.append(_row("value", _entries(value, INK, notation.extent(value))))
    if grad is not None:
        summary = f"norm {notation.number(notation.norm(grad), 3)}"
        rows.append(_row("grad", _entries(grad, GRADIENT, summary)))
    return f"<{table(rows)}>"


def _row(label: str, content: str) -> list[str]:
    return [cell(text(label + " ", MUTED, 9), valign="MIDDLE"), cell(content, "RIGHT")]


def strip(title: str, symbol: str, value: Array, weights: int, gradient: float | None) -> str:
    """A folded module: its result, its number of parameters, and the norm of their gradient.

    It is one line, in columns, so that a deep stack of them reads as a table with a bar chart.
    """
    result = f"{symbol}  {notation.shape(value)}"
    if not isinstance(value, Spec):
        result += f"   {notation.extent(value)}"
    cells = [cell(text(title, size=12, bold=True), width=140)]
    cells.append(cell(text(result, MUTED, 10), "RIGHT", width=135))
    if weights:
        cells.append(
            cell(text(notation.count(weights, "parameter"), MUTED, 10), "RIGHT", width=100)
        )
    if gradient is not None:
        length = round(np.clip(54 + 3 * math.log10(gradient), 2, 70)) if gradient > 0 else 2
        size = text(f"grad {notation.number(gradient, 2)}  ", GRADIENT, 10)
        cells += [cell(size, "RIGHT", width=80), cell("", width=length, bgcolor=colour(gradient))]
        cells.append(cell("", width=72 - length))
    return f"<{table([cells], 0)}>"


def legend(kinds: Sequence[str], has_gradients: bool, notes: Sequence[str]) -> str:
    """The key to the colours that a drawing uses, and what it has left out."""
    keys = [
        cell(text(f" {kind} ", size=9), "CENTER", bgcolor=fill, color=border, border=1)
        for kind, (fill, border) in STYLES.items()
        if kind in kinds and kind != "gap"
    ]
    rows = [[cell(text(" ", size=6))], [cell(table([keys], 2, 3), "CENTER")]]
    if has_gradients:
        steps = [_swatch(power) for power in range(-8, 7, 2)]
        label = cell(text("gradient on an edge ", MUTED, 9))
        rows.append([cell(table([[label, *steps]], 1), "CENTER")])
    rows += [[cell(text(note, MUTED, 10), "CENTER")] for note in notes]
    return f"<{table(rows)}>"


def _swatch(power: int) -> str:
    label = text(f"1e{notation.number(power)}" if power else "1", INK if power < -5 else "white", 8)
    return cell(label, "CENTER", bgcolor=colour(10.0**power), width=26)
