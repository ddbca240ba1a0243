"""Write docs/api.md from the package's signatures and docstrings: `python docs/reference.py`."""

import inspect
import re
import textwrap
import types
from importlib import import_module
from pathlib import Path

import numpy as np

import minigrad as mg
from minigrad.core import OPERATIONS, Box, Primitive
from minigrad.namespace import Namespace

INTRODUCTION = """\
# API reference

Every public name, with the first paragraph of its docstring; `help(name)` gives the rest.
`python docs/reference.py` writes this page.

```python
import minigrad as mg
from minigrad import data, distributed, nn, optim, random, testing, viz
```
"""
PACKAGES = ["nn", "nn.init", "optim", "optim.lr_scheduler"]
PACKAGES += ["data", "random", "viz", "testing", "distributed"]


def signature(thing):
    """The parameters and their defaults, without types."""
    if not inspect.isroutine(thing) and not inspect.isclass(thing):
        return ""
    try:
        parameters = inspect.signature(thing).parameters.values()
    except ValueError:  # such as an exception's, which is written in C
        return ""
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name not in ("self", "cls")]
    text = str(inspect.Signature(bare))
    return re.sub(r"<(?:class|function) '?([\w.]+)[^>]*>", r"\1", text)


def summary(thing):
    if isinstance(thing, Primitive):
        return f"The same as `mg.{thing.name}`."
    if not callable(thing) and not isinstance(thing, property):
        return f"`{thing!r}`"
    first = " ".join((inspect.getdoc(thing) or "").split("\n\n")[0].split())
    return first.replace("|", "\\|")


def table(title, prefix, members):
    rows = [f"| `{prefix}.{name}{signature(x)}` | {summary(x)} |" for name, x in members.items()]
    return "\n".join([f"## {title}\n", "| name | what it is |", "|---|---|", *rows, ""])


def public(module):
    """What a module lists in `__all__`, or else what it defines, other than modules."""
    own = [n for n, x in vars(module).items() if getattr(x, "__module__", "") == module.__name__]
    names = sorted(getattr(module, "__all__", own), key=str.lower)
    members = {name: getattr(module, name) for name in names if not name.startswith("_")}
    return {name: x for name, x in members.items() if not inspect.ismodule(x)}


def methods(cls):
    """The documented methods and properties that a class defines."""
    members = vars(cls)
    kinds = (property, classmethod, types.FunctionType)
    wanted = [n for n, x in members.items() if n[0] != "_" and isinstance(x, kinds) and x.__doc__]
    return {name: getattr(cls, name) for name in sorted(wanted)}


def listing(names):
    return textwrap.fill(", ".join(f"`{name}`" for name in sorted(names)), 100) + "\n"


def reference():
    """The text of the page."""
    top = {name: getattr(mg, name) for name in dir(mg) if not hasattr(Namespace(), name)}
    top = {name: x for name, x in top.items() if inspect.isroutine(x) or inspect.isclass(x)}
    # SciPy's special functions are registered as they are met.
    operations = [name for name in OPERATIONS if not name.startswith("special.")]
    own = {name: x for name, x in methods(mg.Tensor).items() if name not in dir(Box)}
    parts = [INTRODUCTION, table("minigrad", "mg", top), table("Tensor", "Tensor", own)]
    parts.append("A tensor also has these attributes and methods of `numpy.ndarray`:\n")
    shared = {name for name in dir(np.ndarray) if name[0] != "_" and hasattr(mg.Tensor, name)}
    parts.append(listing(shared - own.keys()))
    for name in PACKAGES:
        parts.append(table(name, name, public(import_module(f"minigrad.{name}"))))
    for cls in mg.nn.Module, mg.optim.Optimizer, import_module("minigrad.training").History:
        parts.append(table(cls.__name__, cls.__name__, methods(cls)))
    parts.append("## Operations\n")
    parts.append("Each is `mg.name`, and works as NumPy's own too: see [coverage](coverage.md).\n")
    return "\n".join([*parts, listing(operations)])


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(reference(), encoding="utf-8")
