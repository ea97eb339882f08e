"""A side's plugin: the `site` fixture, and the record of how each case went."""

import contextlib
import json
import os

import pytest

from tests.incidents.harness import Site


def pytest_configure(config):
    config.addinivalue_line("markers", "report(address): the public report that a scenario comes from")
    config.addinivalue_line("markers", "limit(reason, error): shim refuses this on purpose, with that error")


@pytest.fixture
def site(start_worker, tmp_path):
    with contextlib.ExitStack() as stack:
        yield Site(stack, start_worker, tmp_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.when == "setup" and report.failed:
        pytest.exit(f"{item.name} could not be set up:\n{report.longreprtext}")
    if call.when == "call" and (path := os.environ.get("INCIDENT_OUTCOMES")):
        limit = item.get_closest_marker("limit")
        error = call.excinfo.exconly().splitlines()[0][:160] if call.excinfo else None
        case = {
            "case": item.name.removeprefix("test_"),
            "report": item.get_closest_marker("report").args[0],
            "good": report.passed,
            "error": error,
            # A limit excuses only the error that announces it.
            "limit": limit.args[0]
            if limit and call.excinfo and limit.args[1] in str(call.excinfo.value)
            else None,
        }
        with open(path, "a") as outcomes:
            print(json.dumps(case), file=outcomes)
    return report
