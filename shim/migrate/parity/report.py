"""A comparison as JSON, and as text."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator

from shim.migrate.parity.command import SIDES
from shim.migrate.parity.compare import Compared, Comparison
from shim.migrate.parity.known import Known, known_difference
from shim.migrate.parity.results import Error

_VERDICTS = {0: "parity", 1: "different", 2: "inconclusive"}
_OUTPUT_LINES = 25
_MESSAGE_LINES = 4


class Report:
    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison
        on_celery = comparison.results.get("celery")
        noted = on_celery.noted if on_celery else lambda _: set[str]()
        self._tasks = noted("task")
        self._unexercised = sorted(self._tasks - noted("exercised"))
        self._unloaded = sorted(noted("unloaded"))

    def as_json(self) -> dict[str, object]:
        comparison = self._comparison
        return {
            "verdict": _VERDICTS[comparison.exit_code],
            "differences": [{"test": test.name, **_first_outcomes(test)} for test in comparison.differences],
            "details": {test.name: self._details(test) for test in comparison.differences},
            "flaky": [
                {
                    "test": test.name,
                    **{side: [seen.in_full() for seen in test.outcomes[side]] for side in SIDES},
                }
                for test in comparison.flaky
            ],
            "same": dict(comparison.same),
            "problems": [
                {"message": problem.message, "output": _tail(problem.output)}
                for problem in comparison.problems
            ],
            "tasks": len(self._tasks),
            "unexercised_tasks": self._unexercised,
            "task_import_errors": self._unloaded,
        }

    def _errors(self, test: Compared) -> dict[str, Error]:
        return {side: self._comparison.results[side].error(test.cases[side].name) for side in SIDES}

    def _known(self, test: Compared) -> Known | None:
        return known_difference(list(self._errors(test).values()))

    def _details(self, test: Compared) -> dict[str, object]:
        known = self._known(test)
        return {
            "errors": {side: error.message or None for side, error in self._errors(test).items()},
            "known_difference": known._asdict() if known else None,
            "needs_the_suite": test.needs_the_suite,
        }

    def lines(self) -> Iterator[str]:
        comparison = self._comparison
        # One cause, such as a module that cannot be imported, may be behind many tests.
        by_cause = defaultdict(list)
        for test in comparison.differences:
            by_cause[tuple(self._explain(test))].append(test.name)
        if by_cause:
            yield "Tests whose outcome differs:"
        for explanation, names in by_cause.items():
            yield from (f"  {name}" for name in names)
            yield from (f"      {line}" for line in explanation)
            yield ""
        if comparison.flaky:
            yield "Flaky, and set aside:"
            yield from (f"  {test.name}  ({_tally(test)})" for test in comparison.flaky)
            yield ""
        if comparison.same or comparison.differences or comparison.flaky:
            yield from self._task_lines()
        for problem in comparison.problems:
            if output := _tail(problem.output):
                yield from ("The command's output ends:", textwrap.indent(output, "  | ", lambda _: True))
            yield from (problem.message, "")
        yield from self._summary()

    def _explain(self, test: Compared) -> Iterator[str]:
        outcomes, errors = _first_outcomes(test), self._errors(test)
        for side, label in SIDES.items():
            yield f"{label + ':':<8}{outcomes[side]}"
            if outcomes[side] != "passed":
                yield from (
                    f"        {line[:300]}" for line in errors[side].message.splitlines()[:_MESSAGE_LINES]
                )
        if test.needs_the_suite:
            yield "It differs only when the other tests run too."
        if known := self._known(test):
            yield (
                f"Perhaps this row of {known.page}: {known.case}"
                if known.case
                else f"Known: see {known.page}"
            )

    def _task_lines(self) -> Iterator[str]:
        if self._unexercised:
            yield f"Tasks that no test exercised ({len(self._unexercised):,} of {len(self._tasks):,}):"
            yield from (f"  {name}" for name in self._unexercised)
        else:
            yield (
                f"The tests exercised every task ({len(self._tasks):,})."
                if self._tasks
                else "No task was registered."
            )
        yield from (f"Tasks may be missing here, as loading them raised {error}" for error in self._unloaded)
        yield ""

    def _summary(self) -> Iterator[str]:
        comparison = self._comparison
        same, different, flaky = comparison.same, len(comparison.differences), len(comparison.flaky)
        if failed := comparison.failed_on_both:
            yield f"{_tests(failed)} failed on both sides, which proves nothing about them."
        if comparison.exit_code == 2:
            yield "Inconclusive: the two sides could not be compared in full."
            return
        counts = [f"{count:,} {word} on both" for word, count in same.most_common()]
        counts += [f"{flaky:,} flaky"] if flaky else []
        total = _tests(same.total() + different + flaky)
        headline = (
            f"The outcome differs for {different:,} of {total}" if different else f"No difference in {total}"
        )
        yield headline + (f" ({', '.join(counts)})." if counts else ".")


def _first_outcomes(test: Compared) -> dict[str, str]:
    """Subtests are named only where nothing else tells the two apart."""
    first = {side: test.outcomes[side][0] for side in SIDES}
    alike = first["celery"].word == first["shim"].word
    return {side: outcome.in_full() if alike else outcome.word for side, outcome in first.items()}


def _tally(test: Compared) -> str:
    counts = {side: Counter(outcome.word for outcome in test.outcomes[side]) for side in SIDES}
    return "; ".join(
        f"{label}: " + ", ".join(f"{count} {word}" for word, count in counts[side].items())
        for side, label in SIDES.items()
    )


def _tests(count: int) -> str:
    return f"{count:,} test{'' if count == 1 else 's'}"


def _tail(output: str) -> str:
    return "\n".join(output.strip().splitlines()[-_OUTPUT_LINES:])
