"""Editors can complete `mg.*`. Run this file as a module to write the stubs that they read."""

import ast
import subprocess
import sys
from pathlib import Path

import minigrad as mg

PACKAGE = Path(mg.__file__).parent
HEADER = "# Written by `python -m tests.engine.test_type_hints`. At run time, see __init__.py.\n"


def is_defined(value, name):
    """Does the function's own module have a `def` of that name, with a signature to show?"""
    module = sys.modules.get(getattr(value, "__module__", ""))
    if getattr(module, name, None) is not value:
        return False
    tree = ast.parse(Path(module.__file__).read_text("utf-8"))
    return any(getattr(node, "name", None) == name for node in tree.body)


def declaration(name):
    value = getattr(mg, name)
    if type(value) is type(mg):
        return f"from minigrad import {name} as {name}"
    if isinstance(value, mg.Namespace):
        members = "".join(f"    {member}: Callable[..., Any]\n" for member in dir(value))
        return f"class {name}:\n{members}"
    if not callable(value) or getattr(value, "__module__", "") == "numpy":
        return f"from numpy import {name} as {name}"
    if is_defined(value, name):
        return f"from {value.__module__} import {name} as {name}"
    return f"def {name}(*args: Any, **kwargs: Any) -> Any: ..."


def stub():
    lines = sorted(map(declaration, dir(mg)), key=lambda line: not line.startswith("from"))
    return "\n".join(
        [HEADER, "from collections.abc import Callable", "from typing import Any", *lines, ""]
    )


def test_the_stub_has_every_name():
    tree = ast.parse((PACKAGE / "__init__.pyi").read_text("utf-8"))
    declared = {
        getattr(item, "name", None) for node in tree.body for item in getattr(node, "names", [node])
    }
    names = set(dir(mg)) - {"in1d", "trapz"}  # which only older versions of NumPy have
    assert names <= declared, "run `python -m tests.engine.test_type_hints`"


if __name__ == "__main__":
    path = PACKAGE / "__init__.pyi"
    path.write_text(stub(), "utf-8")
    subprocess.run(["ruff", "check", "--fix", "--quiet", path], check=True)
    subprocess.run(["ruff", "format", "--quiet", path], check=True)
