"""Reports pytest's tests. With xdist, workers report what they collect, and the controller the outcomes."""

import os
from collections import Counter
from collections.abc import Generator

import pytest

from . import journal, tasks
from .cases import Case

# These options would stop the run early, wait for a person, or write a report into the project.
_OFF = {
    "maxfail": 0,
    "stepwise": False,
    "stepwise_skip": False,
    "usepdb": False,
    "trace": False,
    "looponfail": False,
    "xmlpath": None,
    "htmlpath": None,
    "report_log": None,
    "json_report": False,
    "allure_report_dir": None,
}


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    if not pluginmanager.has_plugin("cacheprovider"):  # The run sets this, and it would be unknown.
        parser.addini("cache_dir", "not used")


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, object, None]:
    early_config.known_args_namespace.no_cov = True  # pytest-cov starts here, and would write its reports.
    yield
    journal.note_libraries()


@pytest.hookimpl(hookwrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, object, None]:
    options = vars(config.option)
    options.update({name: value for name, value in _OFF.items() if name in options})
    options.update(continue_on_collection_errors=True, log_file=os.devnull)
    # Both sides must be shuffled alike.
    if options.get("randomly_seed") in ("default", "last"):
        options["randomly_seed"] = journal.SEED
    if str(options.get("random_order_seed")).startswith("default:"):
        options["random_order_seed"] = f"default:{journal.SEED}"
    if journal.NESTED in os.environ:
        yield
        return
    config.pluginmanager.register(_Collection())
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Outcomes())
    yield


class _Collection:
    """This works in the process that runs the tests."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._places: dict[pytest.Item, tuple[str, int]] = {}
        self._environment = pytest.MonkeyPatch()

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        """No plugin has shuffled or deselected anything yet."""
        if isinstance(item, pytest.Function) and item.parent and item.name != item.originalname:
            function = f"{item.parent.nodeid}::{item.originalname}"
            self._places[item] = function, self._counts[function]
            self._counts[function] += 1

    def _case(self, item: pytest.Item) -> Case:
        return Case(item.nodeid, *self._places[item]) if item in self._places else Case.numbered(item.nodeid)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, object, None]:
        yield
        chosen = journal.choose([self._case(item) for item in items])
        items[:] = [item for item in items if self._case(item) in chosen]

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        journal.write("collected", cases=[self._case(item) for item in session.items])
        journal.note_libraries()
        # A pytest that a test starts may have a PYTHONPATH of its own, and would not find this plugin.
        others = [name for name in os.environ.get("PYTEST_PLUGINS", "").split(",") if name != __name__]
        self._environment.setenv("PYTEST_PLUGINS", ",".join(others))
        self._environment.setenv(journal.NESTED, "1")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: "pytest.CallInfo[None]"
    ) -> Generator[None, object, None]:
        yield  # A unittest case has its exception only after this.
        journal.note_libraries()
        if call.excinfo:
            journal.note_error(item.nodeid, call.excinfo.exconly(), getattr(item, "function", None))

    def pytest_sessionfinish(self) -> None:
        tasks.register_the_rest()
        self._environment.undo()


class _Outcomes:
    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            lines = report.longreprtext.splitlines()
            raised = [line[1:].strip() for line in lines if line.startswith("E ")]
            journal.note_error(report.nodeid, "\n".join(raised[-1:] or lines[-1:]))
            journal.write("group", name=report.nodeid, outcome="error" if report.failed else "skipped")

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        journal.write("started", name=nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when not in ("setup", "call", "teardown"):  # xdist has lost the worker.
            journal.write("outcome", name=report.nodeid, outcome="crashed")
            journal.write("finished", name=report.nodeid)
        elif hasattr(report, "context"):  # Both pytest's subtests and the older plugin's have one.
            journal.write("subtest", name=report.nodeid, failed=report.failed)
        elif outcome := _outcome(report):
            journal.write("outcome", name=report.nodeid, outcome=outcome)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        journal.write("finished", name=nodeid)


def _outcome(report: pytest.TestReport) -> str | None:
    """A set-up that passes has none, and nor has an attempt that a plugin will repeat."""
    expected_to_fail = hasattr(report, "wasxfail")
    if report.failed:
        return "failed" if report.when == "call" else "error"
    if report.skipped:
        return "xfailed" if expected_to_fail else "skipped"
    if report.passed and report.when == "call":
        return "xpassed" if expected_to_fail else "passed"
    return None
