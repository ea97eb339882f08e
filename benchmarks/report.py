"""Turns rounds of figures into Markdown tables and a chart."""

import statistics
from pathlib import Path
from typing import NamedTuple

from benchmarks.contestants import (
    ARDIQ,
    BRIDGED,
    BRIDGED_56,
    CELERY,
    CELERY_56,
    COMPAT,
    FLOOR,
    NATIVE,
    Contestant,
)
from benchmarks.suites import REDIS_CPU

Results = dict[str, dict[str, list[float]]]
"""Queue -> measure -> one figure for each round."""

HEADLINE = ("enqueue/s", "bulk enqueue/s", "drain/s", "round trip ms", "PSS MB", "RSS MB")


class Target(NamedTuple):
    ours: Contestant
    theirs: Contestant
    measure: str
    bound: str
    their_measure: str = ""


TARGETS = [
    *(
        Target(COMPAT, celery, *target)
        for target in [
            ("enqueue/s", "at least 4.5"),
            ("drain/s", "at least 5"),
            ("round trip ms", "at most 1"),
            ("PSS MB", "at most 1"),
            ("threads, jobs/s", "at least 9"),
            ("gevent, jobs/s", "at least 9"),
            ("asyncio, jobs/s", "at least 10", "threads, jobs/s"),
        ]
        for celery in (CELERY_56, CELERY)
    ),
    Target(BRIDGED_56, CELERY_56, "drain/s", "at least 2"),
    Target(BRIDGED, CELERY, "drain/s", "at least 2"),
    Target(NATIVE, ARDIQ, "enqueue/s", "at least 2"),
    Target(NATIVE, ARDIQ, "bulk enqueue/s", "at least 1"),
    Target(NATIVE, ARDIQ, "drain/s", "at least 3"),
    Target(NATIVE, ARDIQ, "round trip ms", "at most 1"),
    Target(COMPAT, ARDIQ, "round trip ms", "at most 1"),
    Target(NATIVE, FLOOR, f"{REDIS_CPU}, singly", "at most 1.45"),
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
    measures = dict.fromkeys(measure for figures in results.values() for measure in figures)
    rows = [[measure, *(_cell(figures.get(measure)) for figures in results.values())] for measure in measures]
    return _table(["", *results], rows)


def ratios(results: Results) -> str:
    rows = []
    for ours, theirs, measure, bound, their_measure in TARGETS:
        mine = results.get(ours.name, {}).get(measure)
        other = results.get(theirs.name, {}).get(their_measure or measure)
        if mine and other:
            ratio, limit = statistics.median(mine) / statistics.median(other), float(bound.split()[-1])
            met = ratio >= limit if "least" in bound else ratio <= limit
            label = f"{ours.name} ÷ {theirs.name}: {measure}"
            rows.append([label, f"{ratio:.2f}", bound, "met" if met else "missed"])
    return _table(["", "ratio", "target", ""], rows) if rows else ""


def chart(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure

    names = [name for name in results if not name.startswith("Floor")]
    panels = {"enqueue/s": "more", "drain/s": "more", "round trip ms": "less", "PSS MB": "less"}
    figure = Figure(figsize=(13, 4.4), layout="constrained")
    for axes, (measure, better) in zip(figure.subplots(1, 4, sharey=True), panels.items(), strict=True):
        medians = [statistics.median(results[name][measure]) for name in names]
        colors = ["#1f6feb" if name.startswith("shim") else "#9aa4b0" for name in names]
        axes.bar_label(axes.barh(names, medians, color=colors), list(map(_number, medians)), padding=3)
        axes.set(title=f"{measure} ({better} is better)", xticks=[], xlim=(0, max(medians) * 1.25))
        axes.spines[["top", "right", "bottom"]].set_visible(False)
        axes.tick_params(left=False)
    axes.invert_yaxis()
    figure.savefig(path, dpi=110)
