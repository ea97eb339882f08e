"""`shim parity`, on small projects whose tests really run on Celery and on shim."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from shim.migrate.parity.known import CLUES, known_difference
from shim.migrate.parity.probe.cases import Case, pair
from shim.migrate.parity.results import Error
from tests.bridge.guide import blocks
from tests.support.processes import ROOT

PYTEST = (sys.executable, "-m", "pytest")
GUIDES_PYTEST, GUIDES_DJANGO = (
    line.removeprefix("shim parity -- ").split() for line in blocks("your-tests.md", "sh")[0].splitlines()
)
APP = """
    from celery import Celery

    app = Celery("shop", include=["shop.reports"])
    app.conf.task_always_eager = True
    ON_SHIM = Celery.__module__.startswith("shim")

    @app.task
    def add(x, y):
        return x + y

    @app.task(bind=True, autoretry_for=[OSError])
    def called(self):
        return self.name

    @app.task
    def mocked():
        pass

    class Export(app.Task):
        autoretry_for = [OSError]

        def run(self):
            pass

    class Archive(Export):
        name = "shop.archive"

    export, archive = app.register_task(Export()), app.register_task(Archive())
"""
SHOP = {
    "shop/__init__.py": "",
    "shop/app.py": APP,
    "shop/reports.py": "from celery import shared_task\n@shared_task\ndef monthly(): pass",
}


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def with_bytecode():
    return {name: value for name, value in os.environ.items() if "BYTECODE" not in name}


@pytest.fixture(scope="module", autouse=True)
def compiled_libraries():
    """`parity` lets no process write bytecode, so each would otherwise spend most of its life compiling."""
    source = """
import pytest, xdist.plugin, xdist.dsession, django.test.runner, django.core.management.commands.test
import {0} as library
def warm(): ...
library.Celery(broker="memory://", task_always_eager=True).task(warm).delay()
pytest.main(["--version", "--version"])
"""
    env = {**with_bytecode(), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    for library in ("celery", "shim.compat"):
        subprocess.run([sys.executable, "-c", source.format(library)], env=env, check=True)


@pytest.fixture
def parity(project, tmp_path_factory):
    """Write the files and run the command, which must leave them as they are."""

    def run(tests, *command, options=("--json",), **env):
        project({**SHOP, **tests})
        before = files()
        done = subprocess.run(
            [sys.executable, "-m", "shim", "parity", *options, "--", *command],
            env={
                **with_bytecode(),
                "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # The plugins installed here take seconds to load.
                "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
                "SCRATCH": str(tmp_path_factory.mktemp("scratch")),
                **env,
            },
            capture_output=True,
            text=True,
        )
        assert files() == before
        assert "Traceback" not in done.stderr
        done.report = json.loads(done.stdout) if "--json" in options else None
        return done

    return run


def differences(done):
    return {
        row["test"].rpartition("::")[2]: (row["celery"], row["shim"]) for row in done.report["differences"]
    }


def test_it_lists_what_differs_and_sets_flaky_tests_aside(parity):
    tests = """
        import inspect, os, pathlib, uuid
        from unittest import mock

        import celery, pytest
        from shop.app import ON_SHIM, add, app, called, export, mocked

        left_behind = []

        def test_duplicate_name():
            app.task(name="twice", shared=False, lazy=False)(test_always_fails)
            app.task(name="twice", shared=False, lazy=False)(test_same)

        def test_same():
            assert add.delay(1, 2).get() == 3 and called() == "shop.app.called"
            assert export.delay().successful() and inspect.getfullargspec(add.run).args == ["x", "y"]
            with mock.patch.object(mocked, "delay"):
                mocked.delay()
            left_behind.append(ON_SHIM)

        def test_after_another():
            assert True not in left_behind

        def test_always_fails():
            raise OSError

        def test_every_other_time():
            count = pathlib.Path(os.environ["SCRATCH"], "count")
            count.write_text((count.read_text() if count.exists() else "") + ".")
            assert len(count.read_text()) % 2

        @pytest.mark.parametrize("text", [uuid.uuid4().hex, celery.Celery.__module__, f"x{uuid.uuid4()}"])
        def test_ids(text):
            assert not (ON_SHIM and text.startswith("x")), "redis://:hunter2@cache"

        def test_parts(subtests):
            for on_shim in (True, False):
                with subtests.test(uuid.uuid4().hex):
                    assert ON_SHIM == on_shim
    """
    broken = "import celery.concurrency.asynpool\ndef test_internal(): pass"
    done = parity(
        {"test_shop.py": tests, "test_internal.py": broken},
        *(*PYTEST, "-x", "-Werror::pytest.PytestWarning", "--junitxml=report.xml"),
        options=("--json", "--reruns", "2"),
    )
    assert done.returncode == 1
    assert {name.partition("[")[0]: outcomes for name, outcomes in differences(done).items()} == {
        "test_after_another": ("passed", "failed"),
        "test_duplicate_name": ("passed", "failed"),
        "test_ids": ("passed", "failed"),
        "test_internal": ("passed", "error"),
        "test_parts": ("failed in subtest 1", "failed in subtest 2"),
    }
    report = done.report
    assert [row["test"] for row in report["flaky"]] == ["test_shop.py::test_every_other_time"]
    assert report["same"] == {"passed": 3, "failed": 1}
    details = {name.rpartition("::")[2]: found for name, found in report["details"].items()}
    assert details["test_duplicate_name"]["known_difference"]["case"] == "A second task under a taken name"
    assert details["test_internal"]["known_difference"]["page"] == "docs/compatibility.md"
    assert [name for name, found in details.items() if found["needs_the_suite"]] == ["test_after_another"]
    assert report["unexercised_tasks"] == ["shop.app.mocked", "shop.archive", "shop.reports.monthly", "twice"]
    assert "hunter2" not in done.stdout
    assert "Celery: 10 of 10 tests" in done.stderr


def test_swapped_imports_are_real_celerys_on_its_side_with_xdist(parity):
    tests = """
        import os, pathlib, subprocess
        from shim import celery_alias
        import celery.exceptions
        from shim.compat import Celery, exceptions
        from shim.compat.result import EagerResult
        from shop.app import add

        def test_one_library():
            assert Celery is celery.Celery and exceptions is celery.exceptions
            assert isinstance(add.delay(1, 2), EagerResult)
            pathlib.Path(os.environ["SEEN"], EagerResult.__module__).touch()
            assert celery.SERIES in subprocess.check_output(["shim", "-A", "shop.app", "report"], text=True)
    """
    seen = Path("..", f"{Path.cwd().name}-seen").resolve()
    seen.mkdir()
    command = ("shim", "exec", "--", *PYTEST, "-p", "xdist", "-n", "1", "-p", "no:cacheprovider")
    done = parity({"test_shop.py": tests}, *command, options=(), SHIM_BRIDGE="1", SEEN=str(seen))
    assert done.returncode == 0, done.stdout
    assert {path.name.partition(".")[0] for path in seen.iterdir()} == {"celery", "shim"}
    assert "No difference in 1 test (1 passed on both)." in done.stdout
    assert "shop.app.called" in done.stdout and "shop.app.add" not in done.stdout
    assert "test_one_library" not in done.stdout


def test_the_tests_after_a_crash_are_still_compared(parity):
    tests = """
        import os
        from shop.app import ON_SHIM

        def test_crash():
            if ON_SHIM:
                os._exit(0)

        def test_later():
            pass
    """
    done = parity({"test_shop.py": tests}, *GUIDES_PYTEST, options=("--json", "--reruns", "0"))
    assert (done.returncode, differences(done)) == (1, {"test_crash": ("passed", "crashed")})
    assert done.report["same"] == {"passed": 1} and not done.report["problems"]


def test_djangos_runner_in_parallel(parity):
    tests = """
        import os
        from django.test import SimpleTestCase
        from django.test.runner import DiscoverRunner
        from shop.app import ON_SHIM, add

        class Runner(DiscoverRunner):
            pass

        class Plain(SimpleTestCase):
            def test_a_differs(self):
                self.assertFalse(ON_SHIM)

            def test_b_same(self):
                with self.subTest(unpicklable=lambda: 0):
                    self.assertEqual(add.delay(1, 2).get(), 3)

        class Crash(SimpleTestCase):
            def test_takes_its_worker_down(self):
                if ON_SHIM:
                    os._exit(1)

        class SetUp(SimpleTestCase):
            @classmethod
            def setUpClass(cls):
                assert not ON_SHIM

            def test_never_starts(self):
                pass
    """
    manage = "from django.core.management import execute_from_command_line\nexecute_from_command_line()"
    done = parity(
        {"test_shop.py": tests, "manage.py": manage, "settings.py": "TEST_RUNNER = 'test_shop.Runner'"},
        *(*GUIDES_DJANGO, "--failfast", "--shuffle"),
        options=("--json", "--reruns", "1"),
        DJANGO_SETTINGS_MODULE="settings",
        DJANGO_TEST_PROCESSES="2",
    )
    assert differences(done) == {
        "test_shop.Crash.test_takes_its_worker_down": ("passed", "crashed"),
        "test_shop.Plain.test_a_differs": ("passed", "failed"),
        "test_shop.SetUp.test_never_starts": ("passed", "error"),
    }
    assert (done.returncode, done.report["same"]) == (1, {"passed": 1})
    unexercised = done.report["unexercised_tasks"]
    assert "shop.reports.monthly" in unexercised and "shop.app.add" not in unexercised


def a_test(before="", body="pass"):
    return f"import unittest\n{before}\nclass T(unittest.TestCase):\n    def test(self): {body}"


UNITTEST = (sys.executable, "-m", "unittest")
AROUND_THE_ALIAS = "import sys; sys.path[:] = [p for p in sys.path if 'alias' not in p]; import celery"


@pytest.mark.parametrize(
    ("source", "command", "reason"),
    [
        ("", ("no-such-program",), "Cannot run 'no-such-program'"),
        ("", ("true",), "started no Python"),
        ("import celery", UNITTEST, "No test ran on Celery's side"),
        (a_test(), UNITTEST, "never imported Celery"),
        (a_test(AROUND_THE_ALIAS), UNITTEST, "On shim's side, the tests used real Celery"),
        (
            a_test("import celery, os\nif celery.SERIES == 'shim': os._exit(0)"),
            UNITTEST,
            "No test ran on shim's",
        ),
        (a_test("import celery", "1 / 0"), UNITTEST, "No test passed on both sides"),
        (a_test("import celery, atexit, os; atexit.register(os._exit, 9)"), UNITTEST, "exited with 9"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) and "\n" not in value else "",
)
def test_a_run_that_proves_nothing_is_not_parity(parity, source, command, reason):
    done = parity({"test_shop.py": source}, *command)
    assert (done.returncode, done.report["verdict"]) == (2, "inconclusive")
    assert reason in done.report["problems"][0]["message"]


def test_cases_pair_by_name_and_then_by_place():
    def cases(*names):
        return [Case(name, "test", position) for position, name in enumerate(names)]

    def paired(these, those):
        return {this.name: that.name for this, that in pair(these, those).items()}

    assert paired(cases("3", "5"), cases("5", "7")) == {"3": "7", "5": "5"}
    assert paired(cases("a", "b", "c"), cases("a", "c")) == {"a": "a", "c": "c"}
    assert paired(cases("a", "celery.x"), cases("shim.compat.x", "b")) == {
        "a": "b",
        "celery.x": "shim.compat.x",
    }
    assert paired([Case("b")], cases("a")) == {}


def test_each_known_difference_is_a_row_of_its_page():
    assert [
        clue.known for clue in CLUES if f"| {clue.known.case}" not in (ROOT / clue.known.page).read_text()
    ] == []
    assert (
        known_difference([Error("AssertionError: 1 != 2", "def test(): assert add.delay(1, 1).get()")])
        is None
    )
