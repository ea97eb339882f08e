"""Runs both sides, finds the tests whose outcomes differ, and sets the flaky ones aside."""

from collections import Counter
from dataclasses import dataclass, field

from shim.migrate.parity.command import SIDES, Command, Side
from shim.migrate.parity.probe.cases import Case, pair
from shim.migrate.parity.problems import Problem, problem_of_side, problems_of_both
from shim.migrate.parity.results import FAILURES, NOT_RUN, Outcome, Results


@dataclass
class Compared:
    """One test, with its outcome in each run of each side. The first is from the whole suite."""

    cases: dict[Side, Case]
    outcomes: dict[Side, list[Outcome]]
    needs_the_suite: bool = False
    """It differs only when the other tests run too."""

    @property
    def name(self) -> str:
        return self.cases["celery"].name

    @property
    def differs(self) -> bool:
        return set(self.outcomes["celery"]).isdisjoint(self.outcomes["shim"])

    def changed_when_alone(self, side: Side) -> bool:
        first, *alone = self.outcomes[side]
        return bool(alone) and first not in alone


@dataclass
class Comparison:
    results: dict[Side, Results] = field(default_factory=dict)
    differences: list[Compared] = field(default_factory=list)
    flaky: list[Compared] = field(default_factory=list)
    same: Counter[str] = field(default_factory=Counter)
    """How many tests had each outcome on both sides."""
    problems: list[Problem] = field(default_factory=list)

    @property
    def failed_on_both(self) -> int:
        return sum(self.same[word] for word in FAILURES)

    @property
    def exit_code(self) -> int:
        return 1 if self.differences else 2 if self.problems else 0


def compare(command: Command, reruns: int) -> Comparison:
    comparison = Comparison()
    for side, label in SIDES.items():
        results = comparison.results[side] = command.run(side, label, watch_tasks=side == "celery")
        if problem := problem_of_side(side, results):
            comparison.problems.append(problem)
            return comparison

    tests = _line_up(comparison.results["celery"], comparison.results["shim"])
    comparison.same.update(test.outcomes["celery"][0].word for test in tests if not test.differs)
    suspects = [test for test in tests if test.differs]
    _rerun(command, suspects, reruns)
    comparison.differences = [test for test in suspects if test.differs]
    comparison.flaky = [test for test in suspects if not test.differs]
    comparison.problems = problems_of_both(comparison.results, comparison.same, bool(comparison.differences))
    return comparison


def _line_up(celery: Results, shim: Results) -> list[Compared]:
    pairs = pair(celery.cases.values(), shim.cases.values())
    paired = set(pairs.values())
    # A test that one side lacks is looked for there by its name alone, lest another be taken for it.
    rows = [(case, pairs.get(case, Case(case.name))) for case in celery.cases.values()]
    rows += [(Case(case.name), case) for case in shim.cases.values() if case not in paired]
    # A module that could not be loaded counts as one test, unless the other side has told us its tests.
    names = [case.name for row in rows for case in row]
    explained = {results.group_of(name) for results in (celery, shim) for name in names}
    rows += [(Case(name), Case(name)) for name in (celery.groups | shim.groups) if name not in explained]
    return [
        Compared(
            {"celery": theirs, "shim": ours},
            {"celery": [celery.outcome(theirs.name)], "shim": [shim.outcome(ours.name)]},
        )
        for theirs, ours in sorted(rows, key=lambda row: row[0].name)
    ]


def _rerun(command: Command, suspects: list[Compared], reruns: int) -> None:
    """A test is flaky once the two sides have shown the same outcome."""
    for side, label in SIDES.items():
        # One side's runs come together, or a test that fails every other time would look steady on each.
        tests = [test for test in suspects if test.differs]
        for number in range(1, reruns + 1):
            # One that has shown both outcomes alone is flaky. One that has only changed may need the suite.
            if tests := [test for test in tests if test.differs or test.changed_when_alone(side)]:
                only = [test.cases[side] for test in tests]
                _note(tests, side, command.run(side, f"{label}, rerun {number} of {reruns}", only))

        # What an earlier test leaves behind is a real difference, though a lone test never meets it.
        if tests := [test for test in tests if not test.differs and test.changed_when_alone(side)]:
            alone = [(test, test.outcomes[side]) for test in tests]
            for test in tests:
                test.outcomes[side] = test.outcomes[side][:1]
            _note(tests, side, command.run(side, f"{label}, the whole suite again"))
            for test, outcomes in alone:
                test.needs_the_suite = test.differs
                if not test.differs:
                    test.outcomes[side] += outcomes[1:]


def _note(tests: list[Compared], side: Side, results: Results) -> None:
    if problem_of_side(side, results, is_rerun=True):
        return
    pairs = pair((test.cases[side] for test in tests), results.cases.values())
    for test in tests:
        case = test.cases[side]
        if (outcome := results.outcome(pairs.get(case, case).name)).word != NOT_RUN:
            test.outcomes[side].append(outcome)
