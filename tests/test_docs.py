"""The manual's code runs, its links lead somewhere, and its reference misses no name."""

import re
import runpy
import sys
import types
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.M | re.S)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plt, "show", lambda: None)
    module, text = types.ModuleType("manual"), page.read_text("utf-8")
    monkeypatch.setitem(sys.modules, "manual", module)
    for block in BLOCK.finditer(text):
        # Blank lines in front, so that a traceback points at the page's own line.
        source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        exec(compile(source, str(page), "exec"), vars(module))
    plt.close("all")


@each_page
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text("utf-8"), flags=re.S)
    targets = re.findall(r'(?:\]\(|src=")([^)"#:\s]+)[)"#]', prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_has_every_public_name_and_no_other():
    fresh = runpy.run_path(str(ROOT / "docs" / "reference.py"))["reference"]()
    kept, advice = (ROOT / "docs" / "api.md").read_text("utf-8"), "run: python docs/reference.py"
    rows, listed = re.compile(r"^\| `([\w.]+)", re.M), re.compile(r"(?:^|`, )`([\w.]+)(?=`)", re.M)
    assert {"mg.draw", "Tensor.backward", "nn.Linear", "optim.SGD"} <= set(rows.findall(fresh))
    assert rows.findall(kept) == rows.findall(fresh), advice
    # An older NumPy has fewer operations, and two that have since been removed.
    operations = set(listed.findall(fresh)) - {"in1d", "trapz"}
    assert {"sigmoid", "linalg.solve"} <= operations <= set(listed.findall(kept)), advice
