"""The package as a whole: which way its imports run, and what it needs in order to work."""

import ast
import os
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import minigrad

PACKAGE = Path(minigrad.__file__).parent
# A part may import only from those on earlier lines.
LAYERS = [
    "core",
    "namespace",
    "ops",
    "autodiff",
    "tensor",
    "transforms",
    "random differences",
    "gradient_check",
    "nn optim data viz compiler testing",
    "training",
    "distributed",
    "__main__",
]
RANK = {part: rank for rank, layer in enumerate(LAYERS) for part in layer.split()}
PARTS = sorted(
    {path.relative_to(PACKAGE).parts[0] for path in PACKAGE.rglob("*.py")} - {"__init__.py"}
)
EXTRAS = ["llvmlite", "matplotlib", "pygraphviz", "pooch", "mpi4py", "threadpoolctl"]
FOR_TESTS = ["scipy", "pandas", "hypothesis"]
PEERS = {"torch", "jax", "autograd"}


def imports(path):
    """The full name of all that a file imports, inside functions too."""
    package = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def python(code, **options):
    run = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=300, **options
    )
    assert run.returncode == 0, run.stderr
    return run


@pytest.mark.parametrize("name", PARTS)
def test_imports_run_one_way(name):
    top = PACKAGE / name
    allowed = {top.stem} | {part for part in RANK if RANK[part] < RANK[top.stem]}
    for path in top.rglob("*.py") if top.is_dir() else [top]:
        for module in imports(path):
            library, part, *_ = [*module.split("."), None]
            assert library not in PEERS, f"{path} imports {module}"
            assert library != "minigrad" or part in allowed, f"{path} imports {module}"


def test_importing_loads_only_numpy_and_the_engine():
    code = (
        "import sys, numpy; old = set(sys.modules); import minigrad; print(*set(sys.modules) - old)"
    )
    loaded = [module.split(".") for module in python(code).stdout.split()]
    assert {library for library, *_ in loaded} - sys.stdlib_module_names <= {"minigrad", "numpy"}
    parts = {path[1] for path in loaded if path[0] == "minigrad" and path[1:]}
    assert "tensor" in parts and max(RANK[part] for part in parts) <= RANK["transforms"]


def test_the_main_job_needs_no_extras(tmp_path):
    code = f"""
import runpy, sys
sys.modules.update(dict.fromkeys({[*EXTRAS, *FOR_TESTS, *PEERS]}))  # none can be imported now
sys.argv[1:] = ["--epochs", "2"]
runpy.run_module("minigrad", run_name="__main__")
"""
    run = python(code, cwd=tmp_path, env=os.environ | {"PATH": ""})  # nor can `dot` be found
    assert "SGD accuracy" in run.stdout and run.stderr == ""
    assert "[viz]" in run.stdout.splitlines()[-1]
    (written,) = (tmp_path / "minigrad-output").iterdir()
    assert written.name == "graph.dot" and written.read_text(encoding="utf-8").startswith("digraph")
