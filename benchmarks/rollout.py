"""How often a rollout is wrong: `python -m benchmarks.rollout`.

It feeds the real judge with random calls, on a simulated clock, with the default steps, calls and hold.
"""

import argparse
import math
import random
import statistics
from collections import Counter
from typing import NamedTuple

from shim.bridge.ops.rollout.figures import Figures
from shim.bridge.ops.rollout.judge import Seen, begin_step, judge
from shim.bridge.ops.rollout.state import Plan, TaskRollout
from shim.core.model.distribution import BOUNDS

CALLS_A_SECOND, TICK = 10, 10.0
MEDIAN_RUN, SPREAD = 0.2, 0.8


class Case(NamedTuple):
    on_celery: float
    on_shim: float
    """These two are failure rates."""
    slower_by: float = 1


CASES = [
    *(Case(rate, rate) for rate in (0.001, 0.05, 0.3)),
    Case(0.05, 0.05, 1.5),
    *(Case(*rates) for rates in ((0, 1), (0.05, 0.2), (0.05, 0.1), (0.001, 0.02), (0.05, 0.06))),
    Case(0.05, 0.05, 5),
]


def run_time_weights(slower_by):
    """The chance, under a log-normal law, that a run ends by each bucket's end."""
    law = statistics.NormalDist(math.log(MEDIAN_RUN * slower_by), SPREAD)
    return [*(law.cdf(math.log(bound)) for bound in BOUNDS), 1]


def add_calls(figures, calls, failure_rate, weights, chance):
    failed = sum(chance.random() < failure_rate for _ in range(calls))
    runs = Counter(chance.choices(range(len(weights)), cum_weights=weights, k=calls))
    runs.update(figures.runs)
    return Figures(figures.succeeded + calls - failed, figures.failed + failed, 0, runs)


def simulate(case, chance, plan):
    """Whether the task was rolled back, and how many calls shim had run by the end."""
    weights = run_time_weights(case.slower_by), run_time_weights(1)
    seen, task = Seen(0.0, Figures(), Figures()), TaskRollout(plan.steps[0], 0.0)
    while True:
        calls = round(CALLS_A_SECOND * TICK)
        on_shim = sum(chance.random() < task.percent / 100 for _ in range(calls))
        seen = Seen(
            seen.now + TICK,
            add_calls(seen.shim, on_shim, case.on_shim, weights[0], chance),
            add_calls(seen.celery, calls - on_shim, case.on_celery, weights[1], chance),
        )
        action = judge(task, seen, plan).action
        if action == "roll back" or (action, task.percent) == ("go on", 100):
            return action == "roll back", seen.shim.calls
        if action == "go on":
            begin_step(task, plan.steps[plan.steps.index(task.percent) + 1], seen)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rollouts", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    print(
        "| Fails on Celery | Fails on shim | Run time on shim | Rolled back | Median calls on shim by then |"
    )
    print("|---:|---:|---:|---:|---:|")
    for case in CASES:
        chance = random.Random(options.seed)
        ends = [simulate(case, chance, Plan()) for _ in range(options.rollouts)]
        caught = [calls for was_rolled_back, calls in ends if was_rolled_back]
        print(
            f"| {case.on_celery * 100:g}% | {case.on_shim * 100:g}% | {case.slower_by:g}x "
            f"| {len(caught):,} of {len(ends):,} | {f'{statistics.median(caught):,.0f}' if caught else ''} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
