"""Reports the tests of Django's runner, and of any other that is built on unittest.

Runners differ in their result classes, but each ends by running a `TestSuite`. With `--parallel`, workers do.
"""

import functools
import os
import re
import sys
import traceback
import unittest
from collections.abc import Iterator
from typing import Any

from . import journal, tasks
from .cases import Case

# unittest reports a module that it could not load, and a failed `setUpClass`, as made-up tests.
_UNLOADED = re.compile(r"unittest\.loader\.(?:_FailedTest|ModuleSkipped)\.(.+)")
_NOT_SET_UP = re.compile(r"setUp(?:Class|Module) \((.+)\)")
_OUTCOMES = {
    "addSuccess": "passed",
    "addFailure": "failed",
    "addError": "error",
    "addSkip": "skipped",
    "addExpectedFailure": "xfailed",
    "addUnexpectedSuccess": "xpassed",
}
_WITH_AN_EXCEPTION = ("addFailure", "addError", "addExpectedFailure", "addSubTest")

_is_running = False


def install() -> None:
    run_suite, run_tests = unittest.TestSuite.run, unittest.TextTestRunner.run

    @functools.wraps(run_suite)
    def run_and_report(suite: unittest.TestSuite, result: Any, debug: bool = False) -> Any:
        global _is_running
        if _is_nested():
            return run_suite(suite, result, debug)
        _is_running, os.environ[journal.NESTED] = True, "1"
        try:
            result.failfast = False
            recorder: Any = _Recorder(result)
            run_suite(_chosen(suite), recorder, debug)
            if not _is_a_workers(result):
                tasks.register_the_rest()
            return result
        finally:
            _is_running = False
            os.environ.pop(journal.NESTED, None)

    @functools.wraps(run_tests)
    def run_and_list_tasks(runner: Any, suite: Any) -> Any:
        result = run_tests(runner, suite)
        if not _is_nested():
            tasks.register_the_rest()
        return result

    unittest.TestSuite.run = run_and_report  # type: ignore[method-assign, assignment]
    unittest.TextTestRunner.run = run_and_list_tasks  # type: ignore[method-assign, assignment]


def _is_nested() -> bool:
    return _is_running or journal.NESTED in os.environ


def _is_a_workers(result: object) -> bool:
    django = sys.modules.get("django.test.runner")
    return django is not None and isinstance(result, django.RemoteTestResult)


def _tests_in(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        if isinstance(test, unittest.TestSuite):
            yield from _tests_in(test)
        elif test is not None:
            yield test


def _chosen(suite: unittest.TestSuite) -> unittest.TestSuite:
    tests = list(_tests_in(suite))
    cases = {test.id(): Case.numbered(test.id()) for test in tests if not _UNLOADED.match(test.id())}
    chosen = journal.choose(list(cases.values()))
    journal.write("collected", cases=[case for case in cases.values() if case in chosen])
    if len(chosen) == len(cases):
        return suite
    return unittest.TestSuite(test for test in tests if test.id() not in cases or cases[test.id()] in chosen)


class _Recorder:
    """Stands in front of the runner's result."""

    def __init__(self, result: unittest.TestResult) -> None:
        vars(self)["_result"] = result

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._result, name, value)

    def __getattr__(self, name: str) -> Any:
        found = getattr(vars(self).get("_result"), name)
        if name not in (*_OUTCOMES, "addSubTest", "startTest", "stopTest"):
            return found

        def record_and_call(test: unittest.TestCase, *details: Any) -> None:
            _record(name, test, details)
            # Django pickles a worker's exceptions, and the whole run ends at one that it cannot pickle.
            if name not in _WITH_AN_EXCEPTION or not _is_a_workers(self._result):
                found(test, *details)

        return record_and_call


def _record(method: str, test: unittest.TestCase, details: tuple[Any, ...]) -> None:
    journal.note_libraries()
    if method == "addSkip" and isinstance(getattr(test, "test_case", None), unittest.TestCase):
        test, method, details = test.test_case, "addSubTest", (None,)  # type: ignore[attr-defined]
    group = _UNLOADED.match(test.id()) or _NOT_SET_UP.match(test.id())
    name = group[1] if group else test.id()
    if method in _WITH_AN_EXCEPTION and details[-1]:
        message = "".join(traceback.format_exception_only(details[-1][1])).strip()
        function = getattr(test, name.rpartition(".")[2], None)
        journal.note_error(
            name, message.splitlines()[-1] if _UNLOADED.match(test.id()) else message, function
        )
    if method in _OUTCOMES:
        journal.write("group" if group else "outcome", name=name, outcome=_OUTCOMES[method])
    elif method == "addSubTest":
        journal.write("subtest", name=name, failed=details[-1] is not None)
    elif not group:
        journal.write("started" if method == "startTest" else "finished", name=name)
