"""Markdown tables and a chart of a benchmark's results.

To show saved results again: python -m tests.benchmarks.report RESULTS.json [CHART.svg]
"""

import json
import sys
from pathlib import Path
from statistics import geometric_mean


def is_ours(engine):
    return engine.startswith("minigrad")


def duration(seconds):
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def speedup(case, engine, peers):
    """How many times as fast an engine is as the fastest of some peers; None if not known."""
    times = {name: run["time"] for name, run in case["runs"].items() if "time" in run}
    theirs = [times[peer] for peer in peers if peer in times]
    return min(theirs) / times[engine] if theirs and engine in times else None


def markdown(title, header, rows):
    rule = ["---"] + ["---:"] * (len(header) - 1)
    return f"{title}\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *rows])


def figures(title, cases, engines, cell):
    """A table of one figure for each case and engine."""

    def text(case, engine):
        run = case["runs"].get(engine, {"error": "not run"})
        return run.get("error") or cell(case, run)

    rows = [[case["name"], *(text(case, engine) for engine in engines)] for case in cases]
    return markdown(title, ["", *engines], rows)


def ratios(cases, engines):
    """A table of each of our engines against the best peer, and eager against the eager peers."""
    peers = [engine for engine in engines if not is_ours(engine)]
    pairs = {f"{engine} / best peer": (engine, peers) for engine in engines if is_ours(engine)}
    for peer in ("torch", "autograd"):
        if {"minigrad-eager", peer} <= set(engines) and len(peers) > 1:
            pairs[f"minigrad-eager / {peer}"] = ("minigrad-eager", [peer])
    rows = [[speedup(case, *pair) for pair in pairs.values()] for case in cases]
    # A mean over the cases that happened to finish would flatter.
    rows.append([geometric_mean(column) if all(column) else None for column in zip(*rows)])
    names = [case["name"] for case in cases] + ["geometric mean"]
    rows = [[name, *(f"{x:.2f}" if x else "–" for x in row)] for name, row in zip(names, rows)]
    return markdown("Speed, as a multiple of the peer's", ["", *pairs], rows)


def tables(results):
    machine, engines, cases = results["machine"], results["engines"], results["cases"]

    def share(case, run):
        return f"{case['flops'] / run['time'] / machine['peak']:.0%}"

    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    yield (
        f"{machine['cores']} cores of {machine['cpu']}, with a measured peak of "
        f"{machine['peak'] / 1e9:.0f} GFLOP/s in float32. {versions}.\n"
    )
    yield figures("Time a step", cases, engines, lambda _, run: duration(run["time"]))
    if len(set(map(is_ours, engines))) == 2:
        yield ratios(cases, engines)
    yield figures("First call", cases, engines, lambda _, run: duration(run["first"]))
    yield figures("Peak memory, MB", cases, engines, lambda _, run: f"{run['memory'] / 1e6:.0f}")
    if counted := [case for case in cases if case["flops"]]:
        yield figures("Share of the peak, counting matrix products only", counted, engines, share)
    for case in cases:
        if not case["tolerance"] or sum("time" in run for run in case["runs"].values()) == 1:
            yield f"- {case['name']}: no second engine confirmed the result"
        for engine, run in case["runs"].items():
            for warning in run.get("warnings", []) if is_ours(engine) else []:
                yield f"- {case['name']} on {engine} warned: {warning}"


def chart(results, path):
    """A bar for each case: compiled minigrad against the peer that is fastest there."""
    from matplotlib.figure import Figure

    peers = [engine for engine in results["engines"] if not is_ours(engine)]
    cases = [case for case in results["cases"] if speedup(case, "minigrad", peers)]
    heights = [speedup(case, "minigrad", peers) for case in cases]
    rivals = [min(peers, key=lambda p: speedup(c, "minigrad", [p]) or float("inf")) for c in cases]
    figure = Figure(figsize=(7, 1 + 0.3 * len(cases)), layout="constrained")
    axes = figure.subplots()
    colours = ["#2a78b5" if height >= 1 else "#c8553d" for height in heights]
    bars = axes.barh([case["name"] for case in cases], heights, color=colours, height=0.65)
    labels = [f"{height:.1f}× {rival}" for height, rival in zip(heights, rivals)]
    axes.bar_label(bars, labels, padding=7, fontsize=9, backgroundcolor="white")
    axes.axvline(1, color="0.25", linewidth=1, linestyle=":")
    axes.invert_yaxis()
    axes.margins(x=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("speed of compiled minigrad, as a multiple of the fastest peer's")
    figure.savefig(path, dpi=150)


def show(results, path=None):
    print(*tables(results), sep="\n")
    if path:
        chart(results, path)


if __name__ == "__main__":
    show(json.loads(Path(sys.argv[1]).read_text()), *sys.argv[2:])
