"""Turns rounds of figures into Markdown tables and a chart."""

import statistics
from pathlib import Path

from benchmarks.contestants import ARDIQ, CELERY, COMPAT, NATIVE

Results = dict[str, dict[str, list[float]]]
"""Queue -> measure -> one figure for each round."""

HEADLINE = ("enqueue/s", "bulk enqueue/s", "drain/s", "round trip ms", "PSS MB", "RSS MB")
TARGETS = [
    (COMPAT, CELERY, "enqueue/s", "at least 4"),
    (COMPAT, CELERY, "drain/s", "at least 5"),
    (COMPAT, CELERY, "round trip ms", "at most 0.4"),
    (COMPAT, CELERY, "PSS MB", "at most 0.75"),
    (NATIVE, ARDIQ, "enqueue/s", "at least 1.5"),
    (NATIVE, ARDIQ, "bulk enqueue/s", "at least 1"),
    (NATIVE, ARDIQ, "drain/s", "at least 2"),
    (NATIVE, ARDIQ, "round trip ms", "at most 1"),
]


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def _cell(rounds: list[float] | None) -> str:
    """The median, and half the range as a share of it."""
    if not rounds:
        return ""
    median = statistics.median(rounds)
    spread = f" ±{(max(rounds) - min(rounds)) / 2 / median:.0%}" if len(rounds) > 1 and median else ""
    return _number(median) + spread


def _table(head: list[str], rows: list[list[str]]) -> str:
    lines = [head, ["---"] + ["---:"] * (len(head) - 1), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def by_queue(results: Results) -> str:
    rows = [
        [name, *(_cell(figures.get(measure)) for measure in HEADLINE)] for name, figures in results.items()
    ]
    return _table(["", *HEADLINE], rows)


def by_measure(results: Results) -> str:
    measures = next(iter(results.values()))
    rows = [[measure, *(_cell(figures.get(measure)) for figures in results.values())] for measure in measures]
    return _table(["", *results], rows)


def ratios(results: Results) -> str:
    rows = []
    for ours, theirs, measure, target in TARGETS:
        if ours.name in results and theirs.name in results:
            mine, other = (statistics.median(results[each.name][measure]) for each in (ours, theirs))
            bound = float(target.split()[-1])
            met = mine / other >= bound if "least" in target else mine / other <= bound
            label = f"{ours.name} against {theirs.name}, {measure}"
            rows.append([label, f"{mine / other:.2f}", target, "met" if met else "missed"])
    return _table(["", "ratio", "target", ""], rows)


def chart(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure

    names = [name for name in results if not name.startswith("Floor")]
    panels = {"enqueue/s": "more", "drain/s": "more", "round trip ms": "less", "PSS MB": "less"}
    figure = Figure(figsize=(12, 3.6), layout="constrained")
    for axes, (measure, better) in zip(figure.subplots(1, 4, sharey=True), panels.items(), strict=True):
        medians = [statistics.median(results[name][measure]) for name in names]
        colors = ["#1f6feb" if name.startswith("shim") else "#9aa4b0" for name in names]
        axes.bar_label(axes.barh(names, medians, color=colors), list(map(_number, medians)), padding=3)
        axes.set(title=f"{measure} ({better} is better)", xticks=[], xlim=(0, max(medians) * 1.25))
        axes.spines[["top", "right", "bottom"]].set_visible(False)
        axes.tick_params(left=False)
    axes.invert_yaxis()
    figure.savefig(path, dpi=110)
