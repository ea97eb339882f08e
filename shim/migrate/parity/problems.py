"""The reasons why two runs prove nothing, even if no outcome differs."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from shim.migrate.parity.command import SIDES, Side
from shim.migrate.parity.results import FAILURES, NOT_RUN, Results

_FIXES = {
    "celery": "Install Celery where the tests run, and leave `shim exec` out of the command.",
    "shim": "Install shim where the tests run, and let nothing in the command set SHIM_BRIDGE or PYTHONPATH.",
}


class Problem(NamedTuple):
    message: str
    output: str = ""


def problem_of_side(side: Side, results: Results, is_rerun: bool = False) -> Problem | None:
    """Why this run's outcomes cannot be compared. In a rerun, the few tests may not need the library."""
    label, libraries = SIDES[side], results.noted("library")
    if not results.noted("python"):
        return Problem(
            f"The command started no Python that could be watched on {label}'s side. It must run Python 3.11 "
            "or newer on this machine, without -I or -E, and pass its environment on, PYTHONPATH included.",
            results.output,
        )
    if others := libraries - {side}:
        used = "real Celery" if "celery" in others else "shim.compat"
        return Problem(f"On {label}'s side, the tests used {used}. {_FIXES[side]}", results.output)
    # If shim cannot load the tests that Celery has run, each of those is a difference.
    if not results.outcomes and not (results.groups and (side == "shim" or is_rerun)):
        fix = "" if side in libraries or side == "celery" else f" {_FIXES[side]}"
        return Problem(
            f"No test ran on {label}'s side, where the command exited with {results.exit_code}.{fix}",
            results.output,
        )
    if side not in libraries and not is_rerun:
        return Problem(
            f"On {label}'s side, the tests never imported {label}, so they prove nothing. Choose tests "
            f"that use your tasks. {_FIXES[side]}",
            results.output,
        )
    return None


def problems_of_both(results: Mapping[Side, Results], same: Counter[str], any_differs: bool) -> list[Problem]:
    problems = []
    for side, run in results.items():
        outcomes = [*run.outcomes.values(), *run.groups.values()]
        if run.was_cut_short or run.pending():
            message = f"On {SIDES[side]}'s side, the command stalled or stopped before its end."
            problems.append(Problem(message, run.output))
        elif run.exit_code and not any(outcome.word in (*FAILURES, "xpassed") for outcome in outcomes):
            message = (
                f"The command exited with {run.exit_code} on {SIDES[side]}'s side, though no test failed."
            )
            problems.append(Problem(message, run.output))
    if not (problems or any_differs or same["passed"] or same["xpassed"] or same[NOT_RUN]):
        message = "No test passed on both sides, so nothing is proved. Make the tests pass on Celery first."
        problems.append(Problem(message, results["celery"].output))
    return problems
