"""Whose code is this, and which names does it use?"""

from __future__ import annotations

import dis
import os
import re
import sys
import sysconfig
from enum import Enum
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any, NamedTuple

Place = tuple[str, int]
"""A file and a line."""


class Author(Enum):
    ENGINE = "keeps all of its state in tensors, and tells the trace about them"
    LIBRARY = "the standard library, or minigrad's layers and optimizers: nobody redefines them"
    USER = "anything in it may change between calls"


_STATEFUL = ("nn", "optim", "random", "training", "distributed", "data")
_LIBRARIES = {"minigrad", "scipy", "pandas", "mpi4py", "tqdm"}
_REFLECTIVE = {
    *("format", "format_map", "vars", "__dict__"),
    *("attrgetter", "asdict", "astuple", "getmembers"),
}
_STANDARD = (sysconfig.get_path("stdlib") + os.sep, "<frozen")


@lru_cache(maxsize=4096)
def author(module: str | None) -> Author:
    """Who wrote the module of this name."""
    package, _, rest = str(module).partition(".")
    if package == "numpy" or (package == "minigrad" and rest.partition(".")[0] not in _STATEFUL):
        return Author.ENGINE
    if package in sys.stdlib_module_names:  # unless a user's file has taken the name
        file = getattr(sys.modules.get(package), "__file__", None)
        return Author.LIBRARY if not file or file.startswith(_STANDARD) else Author.USER
    return Author.LIBRARY if package in _LIBRARIES else Author.USER


def author_of_frame(frame: FrameType) -> Author:
    return author(frame.f_globals.get("__name__"))


def is_users(frame: FrameType) -> bool:
    return author_of_frame(frame) is Author.USER


def users_line() -> Place | None:
    """The innermost line of the user's that is running now."""
    frame: Any = sys._getframe()
    while frame and not is_users(frame):
        frame = frame.f_back
    return (frame.f_code.co_filename, frame.f_lineno) if frame else None


class Names(NamedTuple):
    """What a piece of code can reach, each with the line on which it does."""

    variables: dict[str, int]  # globals and closure variables
    attributes: dict[str, int]
    modules: set[str]  # imported inside the function
    reflective: bool  # it computes the names of attributes


@lru_cache(maxsize=1024)
def names_in(code: CodeType) -> Names:
    steps = list(dis.get_instructions(code))
    names = Names({}, {}, set(), any(_reflects(steps[i : i + 5]) for i in range(len(steps))))
    for step in steps:
        name, line = step.argval, (step.positions and step.positions.lineno) or code.co_firstlineno
        if step.opname == "IMPORT_NAME":
            names.modules.update((name, name.partition(".")[0]))
        elif step.opname.endswith(("_GLOBAL", "_NAME", "_DEREF")):
            names.variables[name] = line
        elif step.opcode in dis.hasname or (type(name) is str and name.isidentifier()):
            names.attributes[name] = line  # a string may be on its way to getattr
    return names


def _reflects(steps: list[dis.Instruction]) -> bool:
    name = steps[0].argval if steps[0].opcode in dis.hasname else None
    if name == "getattr":  # harmless in the form getattr(x, "name")
        form = " ".join(step.opname for step in steps[1:])
        return not re.match(r"LOAD_FAST\w* LOAD_CONST (LOAD_(CONST|FAST)\w* )?(PRE)?CALL", form)
    return steps[0].opname == "MATCH_CLASS" or name in _REFLECTIVE


def exchange_hook(hook: Any) -> Any:
    """Put a profiling hook in force, and return the one that was, to be put back likewise."""
    previous = sys.getprofile()
    sys.setprofile(hook if callable(hook) else None)
    if hasattr(hook, "enable"):  # cProfile's hook is no function
        hook.enable()
    return previous
