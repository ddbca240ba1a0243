"""`detect_anomaly`: stop at the first operation that makes a NaN or an infinity."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from minigrad.autodiff import Node, backpropagate
from minigrad.core import Array, Elementwise, Primitive, Spec, innermost, switch_mode
from minigrad.transforms.forward import push
from minigrad.viz import notation

Place = tuple[str, int, str]
LIBRARIES = {"minigrad", "numpy", "contextlib", "functools"}
RULE_RUNNERS = {f.__code__ for f in (backpropagate, *push.registry.values())}


@contextmanager
def detect_anomaly(forward: bool = True) -> Iterator[None]:
    """A block that raises `FloatingPointError` at the first NaN or infinity, forward or backward.

    The error names the operation, the line that called it, and the ranges of its inputs. An
    infinity that is only passed on, as from a mask, is no anomaly. `jit` does not compile here.

    Args:
        forward: False checks only gradients, for code that makes NaNs and then masks them out.
    """
    with switch_mode(watcher=Detector(forward)):
        yield


class Detector:
    """The watcher behind `detect_anomaly`."""

    def __init__(self, checks_forward: bool) -> None:
        self.checks_forward = checks_forward
        self.places: dict[int, Place] = {}  # by node number, so that no graph is kept alive
        self.totals: dict[int, Array] = {}  # finite parts can still overflow where paths meet
        # A bad gradient may yet be masked out, as in `norm` at 0. It counts if it reaches a leaf.
        self.faults: dict[int, FloatingPointError] = {}

    def forward(self, op: Primitive, args: Sequence[Array], out: Array, node: Any) -> None:
        place, in_rule = _caller()
        if isinstance(node, Node):
            self.places[node.number] = place
        # A rule may make a NaN and absorb it. What comes out of it is checked in `backward`.
        if in_rule or not self.checks_forward or not (found := _anomaly(out)):
            return
        if found == "NaN":
            inherited = any(_anomaly(x) == "NaN" for x in args)
        elif _only_passes_on(op, args, out):
            return
        verb = "was given" if found == "NaN" and inherited else "made"
        facts = _inputs(args, node.parents if isinstance(node, Node) else ())
        raise _error(f"{op.name} {verb} {found} in the forward pass", place, facts, result=out)

    def backward(self, node: Node, g: Array, parts: Sequence[Array]) -> None:
        assert node.op is not None
        if self.totals.pop(node.number, None) is None:  # a new pass begins here
            self.totals.clear()
        inherited = self.faults.pop(node.number, None)
        for k, (parent, part) in enumerate(zip(node.parents, parts)):
            if parent is None or part is None:
                continue
            cause = f"the derivative of {node.op.name} {'was given' if _anomaly(g) else 'made'}"
            total = innermost(part)
            if not _anomaly(part):
                cause = f"adding up gradients, the last of them from {node.op.name}, made"
                before = self.totals.get(parent.number)
                if before is not None and before.shape == total.shape:
                    total = total + before
            if found := _anomaly(total):
                fault = inherited or _error(
                    f"{cause} {found} in the backward pass",
                    self.places.get(node.number),
                    _inputs(node.args, node.parents),
                    **{"incoming gradient": g, f"gradient of input {k + 1}": total},
                )
                if parent.op is None:
                    raise fault
                self.faults.setdefault(parent.number, fault)
            self.totals[parent.number] = total


def _anomaly(x: Array) -> str | None:
    x = innermost(x)
    if np.isfinite(x).all():
        return None
    return "NaN" if np.isnan(x).any() else "an infinity"


def _only_passes_on(op: Primitive, args: Sequence[Array], out: Array) -> bool:
    """Were the infinities of the result there before?"""
    before, after = [np.isinf(innermost(x)) for x in args], np.isinf(innermost(out))
    if isinstance(op, Elementwise) and all(np.shape(innermost(x)) == np.shape(x) for x in args):
        return not np.any(after & (sum(before) == 0))
    return any(map(np.any, before))


def _caller() -> tuple[Place, bool]:
    """The user's line that led here, and whether this is inside a derivative rule."""
    frames = list(traceback.walk_stack(sys._getframe()))
    own = (f for f in frames if f[0].f_globals.get("__name__", "").split(".")[0] not in LIBRARIES)
    frame, line = next(own, frames[-1])
    in_rule = any(frame.f_code in RULE_RUNNERS for frame, _ in frames)
    return (frame.f_code.co_filename, line, frame.f_code.co_name), in_rule


def _inputs(args: Sequence[Array], parents: Sequence[Node | None]) -> dict[str, Array]:
    names = {k: f" ({p.name})" for k, p in enumerate(parents) if p is not None and p.name}
    return {f"input {k + 1}{names.get(k, '')}": x for k, x in enumerate(args[:8])}


def _error(
    headline: str, place: Place | None, inputs: dict[str, Array], **results: Array
) -> FloatingPointError:
    lines = [headline]
    if place is None:
        lines.append("  (run the forward pass inside detect_anomaly too, to see its source line)")
    else:
        lines += traceback.format_list([traceback.FrameSummary(*place)])[0].splitlines()
    for label, x in (inputs | results).items():
        x = innermost(x)
        facts = [f"shape {x.shape}"] if np.ndim(x) else []
        facts += [] if isinstance(x, Spec) else [notation.extent(x)]
        lines.append(f"  {label}: {', '.join(facts)}")
    # Plain signs, as not every terminal or log can take the typographic ones.
    plain = str.maketrans({"−": "-", "…": "to", "∞": "inf"})
    return FloatingPointError("\n".join(lines).translate(plain))
