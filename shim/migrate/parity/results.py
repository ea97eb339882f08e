"""What a run of the test command did, read from its journal."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from shim.core.interface.queue import masking
from shim.migrate.parity.probe.cases import Case, pair

FAILURES = ("failed", "error", "crashed", "timed out")
NOT_RUN = "not run"
MISSING = "missing"


class Outcome(NamedTuple):
    word: str
    failed_subtests: tuple[int, ...] = ()
    """They go by number, since their labels may hold random values."""

    def in_full(self) -> str:
        numbers = ", ".join(map(str, self.failed_subtests))
        return f"{self.word} in subtest {numbers}" if numbers else self.word


class Error(NamedTuple):
    message: str = ""
    source: str = ""


@dataclass
class Results:
    cases: dict[str, Case] = field(default_factory=dict)
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    groups: dict[str, Outcome] = field(default_factory=dict)
    """The folders, modules and classes that failed or were skipped as a whole."""
    errors: dict[str, Error] = field(default_factory=dict)
    running: dict[str, int] = field(default_factory=dict)
    """Each test that has started and not finished, with the process that said so."""
    facts: dict[str, set[str]] = field(default_factory=dict)
    """The names that were noted as a `library`, a `task`, `exercised`, `unloaded` or a `python`."""
    exit_code: int = 0
    output: str = ""
    was_cut_short: bool = False
    lost_a_test: bool = False
    steps: int = 0
    """How many times a test has started or finished."""
    _subtests: Counter[str] = field(default_factory=Counter)

    def add(self, event: Mapping[str, Any]) -> None:
        name = event.get("name", "")
        match event["event"]:
            case "collected":
                self.cases.update({case[0]: Case(*case) for case in event["cases"]})
            case "started":
                self.running[name] = event["pid"]
                self._subtests[name] = 0
                self.steps += 1
            case "finished":
                self.running.pop(name, None)
                self.steps += 1
            case "outcome":
                self._record(name, event["outcome"])
            case "subtest":
                self._subtests[name] += 1
                if event["failed"]:
                    earlier = self.outcomes.get(name, Outcome("")).failed_subtests
                    self.outcomes[name] = Outcome("failed", (*earlier, self._subtests[name]))
                else:  # unittest gives no outcome to a test that has skipped a subtest.
                    self._record(name, "passed")
            case "group":
                self.groups[name] = Outcome(event["outcome"])
            case "error":
                self.errors.setdefault(name, Error(masking.mask(event["message"]), event["source"]))
            case fact:
                self.facts.setdefault(fact, set()).add(name)

    def _record(self, name: str, word: str) -> None:
        """A test's first failure stands, whatever its later parts do."""
        self.cases.setdefault(name, Case(name))
        if self.outcomes.get(name, Outcome("")).word not in FAILURES:
            self.outcomes[name] = Outcome(word)

    def cut_short(self, names: list[str], word: str) -> None:
        self.was_cut_short, self.lost_a_test = True, bool(names)
        self.outcomes.update(dict.fromkeys(names, Outcome(word)))
        self.running.clear()

    def noted(self, fact: str) -> set[str]:
        return self.facts.get(fact, set())

    def group_of(self, name: str) -> str | None:
        inside = (group for group in self.groups if name.startswith((f"{group}::", f"{group}/", f"{group}.")))
        return name if name in self.groups else next(inside, None)

    def outcome(self, name: str) -> Outcome:
        if name in self.outcomes:
            return self.outcomes[name]
        if (group := self.group_of(name)) is not None:
            return self.groups[group]
        return Outcome(NOT_RUN if name in self.cases else MISSING)

    def error(self, name: str) -> Error:
        return self.errors.get(name) or self.errors.get(self.group_of(name) or "", Error())

    def pending(self) -> list[Case]:
        return [case for name, case in self.cases.items() if self.outcome(name).word == NOT_RUN]

    def extend(self, rest: "Results") -> None:
        """Take in a run of the tests that this one did not reach."""
        for case in pair(self.pending(), rest.cases.values()):
            del self.cases[case.name]
        self.cases |= rest.cases
        self.outcomes |= rest.outcomes
        self.groups |= rest.groups
        self.errors |= rest.errors
        for fact, names in rest.facts.items():
            self.facts.setdefault(fact, set()).update(names)
        self.exit_code, self.output, self.was_cut_short = rest.exit_code, rest.output, rest.was_cut_short
