"""Holds the code to the table. These find what is not there at all; the parity tests judge behaviour."""

import ast
import functools
from pathlib import Path

import click
import pytest

import shim
from shim.compat import Celery, Task
from shim.compat.bin.celery import celery as command_line
from shim.compat.worker.control import Panel
from shim.interop.support.commands import COMMANDS, FLAGS, REMOTE_COMMANDS
from shim.interop.support.entry import Verdict
from shim.interop.support.members import ABSENT_MEMBERS
from shim.interop.support.names import MODULES, NAMES
from shim.interop.support.options import CALL_OPTIONS, TASK_OPTIONS
from shim.interop.support.settings import SETTINGS, TRANSPORT_OPTIONS
from tests.interop.support.celery_api import REMOVED_IN_5_7, our_module, real_module
from tests.interop.support.gaps import absences


def having(verdict, rows):
    return [name for name, entry in rows.items() if entry.verdict is verdict]


def both(path):
    module, _, name = path.rpartition(".")
    return getattr(real_module(module), name), getattr(our_module(module), name)


def test_a_module_imports_unless_it_is_refused():
    for module in having(Verdict.WORKS, MODULES):
        our_module(module)
    for module in having(Verdict.REFUSED, MODULES):
        with pytest.raises(ModuleNotFoundError, match="does not support"):
            our_module(module)


def test_a_name_exists_unless_it_is_refused():
    def exists(path):
        module, _, name = path.rpartition(".")
        return hasattr(our_module(module), name)

    unexpected = [path for path, entry in NAMES.items() if exists(path) == (entry.verdict is Verdict.REFUSED)]
    assert unexpected == ["app.base.PendingConfiguration"]  # An installed pytest-celery imports it.
    with pytest.raises(shim.ConfigError, match="does not support"):
        our_module("app.base").PendingConfiguration({}, None)


@pytest.fixture
def unbound_bases():
    """Reading `Task.app` binds that class to an app, whose settings every later task would inherit."""
    bases = [cls for base in both("app.task.Task") for cls in (base, *base.__subclasses__())]
    before = {cls: dict(vars(cls)) for cls in bases}
    yield
    for cls, members in before.items():
        for name, value in list(vars(cls).items()):
            if name not in members:
                delattr(cls, name)
            elif value is not members[name]:
                setattr(cls, name, members[name])


def test_a_name_has_celerys_methods_and_parameters_other_than_those_listed(unbound_bases):
    listed = {owner: set(members.split()) for owner, members in ABSENT_MEMBERS.items()}
    assert (
        absences(both(path) for path in having(Verdict.WORKS, NAMES) if path not in REMOVED_IN_5_7) == listed
    )


@functools.cache
def words_read():
    """Every attribute, variable and string that the code reads, leaving out the files that only list them."""
    root = Path(shim.__file__).parent / "compat"
    words = {setting for _, setting in Task.from_config}
    for file in (*root.rglob("*.py"), *root.with_name("interop").rglob("*.py"), root.parent / "launch.py"):
        if file.parent.name != "support" and file != root / "app/defaults.py":
            for node in ast.walk(ast.parse(file.read_text())):
                match node:
                    case (
                        ast.Attribute(_, word, ast.Load())
                        | ast.Name(word, ast.Load())
                        | ast.Constant(str(word))
                    ):
                        words.add(word)
    return words


@pytest.mark.parametrize(
    "rows",
    [SETTINGS, TRANSPORT_OPTIONS, TASK_OPTIONS, CALL_OPTIONS],
    ids=["settings", "transport", "task", "call"],
)
def test_a_setting_or_option_that_works_is_read(rows):
    assert [name for name in having(Verdict.WORKS, rows) if name not in words_read()] == []


@pytest.mark.parametrize("name", [name for name in FLAGS if FLAGS[name]])
def test_a_flag_is_accepted_and_one_that_works_is_read(name):
    command = command_line.commands[name] if name else command_line
    variables = {
        flag: option.name for option in command.params for flag in option.opts + option.secondary_opts
    }
    assert FLAGS[name].keys() - variables.keys() == set()
    assert [flag for flag in having(Verdict.WORKS, FLAGS[name]) if variables[flag] not in words_read()] == []


@pytest.mark.parametrize(
    "line",
    [
        *having(Verdict.REFUSED, COMMANDS),
        *(
            f"{command} {flag}{'=nope' * bool(FLAGS[command][flag].when)}"
            for command in FLAGS
            for flag in having(Verdict.REFUSED, FLAGS[command])
            if flag.startswith("--")
        ),
        *(f"inspect {name}" for name in having(Verdict.REFUSED, REMOTE_COMMANDS)),
    ],
)
def test_what_is_refused_on_the_command_line_gives_the_way_forward(line):
    app = Celery(broker="memory://", set_as_current=False)
    with pytest.raises(click.ClickException, match="does not support"):
        app.start(line.split())


def test_a_remote_command_exists_unless_it_is_refused():
    assert REMOTE_COMMANDS.keys() & Panel.data.keys() == set(having(Verdict.WORKS, REMOTE_COMMANDS))
