import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, viz
from minigrad.core import OPERATIONS, Elementwise
from minigrad.viz.formulas import ONE, formula
from minigrad.viz.notation import Term


def steps(cost, **options):
    """The text of each step of the page."""
    sections = re.findall(r"<section.*?</section>", viz.explain(cost, **options).html, re.S)
    return [" ".join(html.unescape(re.sub(r"<.*?>", " ", s)).split()) for s in sections]


def leaf(value, name):
    return mg.Tensor(value, requires_grad=True, name=name)


@pytest.fixture
def cost():
    x = leaf(3.0, "x")
    u = x**2
    cost = u * (u + x)
    u.name, cost.name = "u", "C"
    return cost


def test_the_steps_are_those_of_the_backward_pass(cost):
    _, product, total, square, end = before = steps(cost)
    assert "∂C/∂u = v₁ = 12" in product
    assert "paths meet ∂C/∂u = 12 + 9 = 21" in total
    assert "∂u/∂x = 2 · x = 2 · 3 = 6" in square and "21 · 6 = 126" in square
    assert "∂C/∂x = 135" in end
    cost.backward()
    assert steps(cost) == before


def test_it_changes_no_gradient():
    x = leaf(2.0, "x")
    viz.explain(cost := x * x)
    assert x.grad is None
    cost.backward()
    assert x.grad == 4


ELEMENTWISE = {
    name: op
    for name, op in OPERATIONS.items()
    if type(op) is Elementwise and op.rules and "." not in name
}
PYTHON = {"·": "*", "−": "-", "²": "**2", "³": "**3", "^": "**", "[": "(", "]": ")", " = ": " == "}


@pytest.mark.parametrize("name", sorted(ELEMENTWISE))
def test_each_formula_evaluates_to_the_derivative(name):
    op, shift = ELEMENTWISE[name], name in ("arccosh", "acosh")
    inputs = [leaf(value + shift, None) for value in (0.7, 0.3, 0.4)[: len(op.rules)]]
    if name == "ldexp":
        inputs[1] = mg.Tensor(2)
    out = op(*inputs)
    names = ["z", *"abc"[: len(inputs)]]
    terms = [ONE, *map(Term, names)]
    formulas = [formula(out.node, k, np.float64(1), terms) for k in range(len(inputs))]
    out.backward()
    scope = {**OPERATIONS, **dict(zip(names, (t.data for t in [out, *inputs]))), "NaN": np.nan}
    for x, term in zip(inputs, formulas):
        if x.grad is not None:
            code = term.text
            for sign, python in (PYTHON | {"∞": "1e999", "≠": "!=", "≥": ">=", "≤": "<="}).items():
                code = code.replace(sign, python)
            # Constants are written to four digits.
            assert eval(code, scope) == pytest.approx(x.grad, rel=2e-3), term.text


def test_formulas_of_arrays():
    w, v, b = leaf(np.ones((2, 3)), "W"), leaf([1.0, 2.0, 3.0], "v"), leaf(1.0, "b")
    text = " ".join(steps((w @ v + b)[0]))
    assert "outer(∂v₃/∂v₁, v)" in text and "Wᵀ @ (∂v₃/∂v₁)" in text
    assert "summed where it was broadcast" in text and "at [0], 0 elsewhere" in text
    assert "local ∂v₃/∂v₂ = 1 0" in text


def test_a_users_rule_is_spelled_out_or_else_named():
    def cube(x):
        return x**3

    plain = mg.custom_vjp(cube, lambda g, z, x: g * 3 * z / x)
    assert "· 3 · v₁ / x = 12" in steps(plain(leaf(2.0, "x")))[1]
    opaque = mg.custom_vjp(cube, lambda g, z, x: g * 3 * float(x) ** 2)
    assert "the rule of cube, applied to ∂v₁/∂v₁ = 12" in steps(opaque(leaf(2.0, "x")))[1]


def test_a_complex_gradient_ends_as_backward_gives_it():
    z = leaf(3 + 4j, "z")
    cost = (z * (1 + 2j)).real
    text = steps(cost)[-1]
    cost.backward()
    assert z.grad == 1 - 2j and "= 1−2j" in text


def test_a_long_graph_is_shortened_and_the_result_is_still_right():
    x = total = leaf(1.0, "x")
    for _ in range(500):
        total = total + x
    texts = steps(total, max_nodes=12)
    assert len(texts) < 12 and texts[-1].endswith("= 501")
    assert sum("not shown" in text for text in texts) == 1
    assert "paths meet" in texts[-2] and texts[-2].endswith("500 + 1 = 501")


def test_what_cannot_be_explained_says_why():
    with pytest.raises(ValueError, match="one real number"):
        viz.explain(leaf([1.0, 2.0], "x") * 2)
    cost = nn.Linear(20, 20)(np.ones(20, np.float32)).sum()
    cost.backward()
    with pytest.raises(RuntimeError, match="before it"):
        viz.explain(cost)


def test_the_page_stands_alone_and_a_notebook_frames_it(cost):
    page = viz.explain(cost)
    assert not re.search(r"\b(src|href)=|url\(|@import", page.html)
    assert html.unescape(re.search(r'srcdoc="(.*)"', page._repr_html_(), re.S)[1]) == page.html


USER = """<script>
  const seen = [], look = () => seen.push({
    title: document.querySelector("section:not([hidden]) h2").innerText,
    lit: [...document.querySelectorAll(".node.lit")].map((n) => n.querySelector("text").textContent),
    text: [...document.querySelectorAll(".node text")]
      .filter((t) => getComputedStyle(t).visibility === "visible").map((t) => t.textContent),
  });
  const press = (key) => { document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true })); look(); };
  const click = (id) => { document.getElementById(id).click(); look(); };
  look(); press("ArrowLeft"); click("next"); press("ArrowRight"); press("ArrowRight"); click("back");
  press("End"); press("ArrowRight");
  const report = { seen, last: document.querySelector("main").innerText, images: document.images.length };
  document.body.textContent = "REPORT" + JSON.stringify(report) + "REPORT";
</script>"""  # noqa: E501


def browse(page, folder):
    """What a user sees who clicks and types their way through a page."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Chromium is not installed")
    path = folder / "page.html"
    path.write_text(page.html + USER, encoding="utf-8")
    off = ["gpu", "quic", "background-networking", "component-update", "sync"]
    flags = ["--headless", "--no-first-run", *(f"--disable-{feature}" for feature in off)]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [
        chromium,
        *flags,
        f"--user-data-dir={folder / 'profile'}",
        "--dump-dom",
        path.as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    return json.loads(html.unescape(dom.split("REPORT")[1]))


def test_buttons_and_keys_in_a_browser(cost, tmp_path):
    seen = browse(viz.explain(cost), tmp_path)["seen"]
    start, end = "The forward pass is done", "The gradient is complete"
    visits = ["C = u · v₁", "v₁ = u + x", "u = x²", "v₁ = u + x"]
    assert [view["title"] for view in seen] == [start, start, *visits, end, end]
    assert [view["lit"] for view in seen] == [[], [], *([title] for title in visits), [], []]
    # A gradient appears when its last part has arrived, and goes again on the way back.
    assert ["21" in view["text"] for view in seen] == [False] * 3 + [True] * 5
    assert ["135" in view["text"] for view in seen] == [False] * 4 + [True, False, True, True]


def test_names_stay_text_in_a_browser(awkward_names, tmp_path):
    report = browse(viz.explain(sum(leaf(1.0, name) for name in awkward_names)), tmp_path)
    assert report["images"] == 0
    assert all(name in report["last"] for name in awkward_names)
    assert set(awkward_names) <= set(report["seen"][0]["text"])


def test_a_sum_over_rows_is_spread_along_rows():
    a = mg.Tensor([[1.0, 2], [3, 4]], requires_grad=True, name="A")
    by_rows, by_columns = (" ".join(steps(a.sum(k) @ np.array([1.0, 2]))) for k in (1, 0))
    assert "[:, None], 2×2)" in by_rows and "None" not in by_columns


def test_a_name_with_an_operator_gets_brackets():
    z = mg.Tensor(2.0, requires_grad=True) + 1
    z.name = "w+1"
    assert "(w+1)²" in " ".join(steps(z**2))


def test_namesakes_are_told_apart():
    text = " ".join(steps(nn.Linear(1, 1)(nn.Linear(1, 1)(np.ones(1))).sum()))
    assert "∂weight₁" in text and "∂weight₂" in text
