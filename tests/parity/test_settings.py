import copy
import importlib
import pickle
import re
import sys
from types import SimpleNamespace
from unittest import mock

import pytest
from celery import Celery
from celery.app.utils import find_app
from celery.exceptions import ImproperlyConfigured, QueueNotFound
from celery.loaders.base import BaseLoader
from kombu import Queue

from tests.parity.harness import SHIM, differs
from tests.support.celery_versions import celery_has, needs


def new_app(source=None, **options):
    return Celery("settings", config_source=source, set_as_current=False, **options)


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Write importable modules, which are forgotten afterwards."""
    monkeypatch.syspath_prepend(tmp_path)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        importlib.invalidate_caches()

    yield write
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__") or vars(module).get("__path__")).count(str(tmp_path)):
            del sys.modules[name]


@pytest.mark.parametrize(
    "source",
    [
        {"task_time_limit": 7},
        {"CELERYD_TASK_TIME_LIMIT": 7},
        SimpleNamespace(task_time_limit=7),
        "project.conf",
        "project.conf.Settings",
        "project.conf:Settings",
    ],
)
def test_every_kind_of_source(source, write):
    write({"project/conf.py": "task_time_limit = 7\nclass Settings: task_time_limit = 7"})
    conf = new_app(source).conf
    assert conf.task_time_limit == conf["task_time_limit"] == conf.CELERYD_TASK_TIME_LIMIT == 7


def test_a_namespace():
    source = {
        "CELERY_TASK_TIME_LIMIT": 7,
        "CELERY_MINE": 1,
        "CELERY_ALWAYS_EAGER": True,
        "TIME_ZONE": "Asia/Tokyo",
    }
    conf = new_app(source, namespace="CELERY").conf
    assert (conf.task_time_limit, conf.mine, conf.MINE) == (7, 1, 1)
    assert conf.task_always_eager is celery_has("Celery 3's names under a namespace")
    assert conf.timezone == "Asia/Tokyo"
    conf.task_time_limit = 8
    assert conf.task_time_limit == (8 if celery_has("assignments over a namespaced source") else 7)
    conf.update(CELERY_TASK_TIME_LIMIT=9)
    assert conf.task_time_limit == 9
    assert new_app({"my_task_time_limit": 7}, namespace="my").conf.task_time_limit == 7


def test_the_environment_beats_code_which_beats_added_defaults_which_beat_the_source(monkeypatch):
    app = new_app({"broker_url": "memory://source", "a": "source", "b": "source"}, broker="memory://code")
    app.add_defaults(lambda: {"a": "added", "broker_url": "memory://added"})
    assert (app.conf.broker_url, app.conf.a, app.conf.b) == ("memory://code", "added", "source")
    monkeypatch.setenv("CELERY_BROKER_URL", "memory://environment")
    monkeypatch.setenv("CELERY_RESULT_BACKEND", "cache+memory://")
    assert app.conf.broker_url == app.conf.broker_write_url == "memory://environment"
    assert app.conf.result_backend == "cache+memory://"


@needs("a silent source that is loaded late")
def test_nothing_is_loaded_before_the_first_read():
    app, order = new_app("no.such.module"), []
    app.on_configure.connect(lambda **_: order.append("before"), weak=False)
    app.on_after_configure.connect(lambda source, **_: order.append(source.task_time_limit), weak=False)
    app.conf.task_time_limit = 7
    app.conf.update(mine=1)
    assert (app.configured, order) == (False, [])
    with pytest.raises(ImportError):
        app.conf.mine  # noqa: B018
    app.config_from_object("no.such.module", silent=True)
    assert (app.conf.mine, app.configured, order[-2:]) == (1, True, ["before", 7])


def test_a_new_source_drops_what_was_assigned_since_loading():
    app = new_app({"a": 1})
    app.conf.early = 1
    assert app.conf.a == 1
    app.conf.late = 1
    app.config_from_object({"b": 2})
    assert [app.conf.get(key) for key in ("a", "b", "early", "late")] == [None, 2, 1, None]


def test_a_module_named_by_the_environment(write, monkeypatch):
    write({"from_env.py": "task_time_limit = 7"})
    app = new_app()
    with pytest.raises(ImproperlyConfigured, match="MY_SETTINGS"):
        app.config_from_envvar("MY_SETTINGS")
    monkeypatch.setenv("MY_SETTINGS", "from_env")
    app.config_from_envvar("MY_SETTINGS")
    assert app.conf.task_time_limit == 7
    monkeypatch.setenv("CELERY_CONFIG_MODULE", "from_env")
    assert new_app().conf.task_time_limit == 7


def test_settings_from_a_command_line():
    app = new_app()
    app.conf.task_time_limit  # noqa: B018
    app.config_from_cmdline(["worker.prefetch_multiplier=2", 'task.routes=(json){"a": "b"}'])
    assert (app.conf.worker_prefetch_multiplier, app.conf.task_routes) == (2, {"a": "b"})
    app.config_from_cmdline(["worker.prefetch_multiplier=3", ".max_tasks_per_child=5"], namespace="worker")
    assert (app.conf.worker_prefetch_multiplier, app.conf.worker_max_tasks_per_child) == (3, 5)


def test_a_whole_flask_configuration_with_old_names():
    app = new_app()
    app.conf.update(
        {"CELERY_RESULT_BACKEND": "cache+memory://", "CELERY_ALWAYS_EAGER": True, "MAIL_PORT": 587}
    )
    assert (app.conf.result_backend, app.conf.task_always_eager) == ("cache+memory://", True)
    assert app.conf.MAIL_PORT == 587
    assert not hasattr(app.conf, "never_set")
    assert "never_set" not in app.conf


def test_old_and_new_names_may_be_mixed():
    conf = new_app({"CELERY_ALWAYS_EAGER": True, "task_time_limit": 7, "task_acks_late": True}).conf
    if SHIM:
        assert (conf.task_always_eager, conf.task_time_limit) == (True, 7)
    else:
        with pytest.raises(ImproperlyConfigured):
            conf.get("task_time_limit")


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("task_always_eager", "False", False),
        ("task_acks_late", " true\n", True),
        ("task_time_limit", "30", 30),
        ("task_time_limit", "", None),
        ("result_expires", "1.5", 1.5),
        ("accept_content", "json, pickle", ["json", "pickle"]),
        ("task_default_queue", "mail ", "mail"),
    ],
)
def test_text_is_read_as_the_settings_type(name, text, value):
    assert new_app({name: text}).conf[name] == differs(celery=text, shim=value)


def test_the_source_is_read_live_and_defaults_are_not_shared():
    source = {"task_time_limit": 1}
    app = new_app(source)
    assert app.conf.task_time_limit == 1
    source["task_time_limit"] = 2
    assert app.conf.task_time_limit == 2
    app.conf.beat_schedule["mine"] = {}
    assert (app.conf.beat_schedule, new_app().conf.beat_schedule) == ({"mine": {}}, {})


def test_derived_settings_and_lookups():
    conf = new_app({"task_default_queue": "mail"}).conf
    assert conf.task_default_exchange == conf.task_default_routing_key == "mail"
    assert conf.first("task_time_limit", "task_default_queue") == "mail"
    assert conf.get_by_parts("worker", "pool") == "prefork"
    assert conf.find_option("broker_url").key == "broker_url"
    assert (conf.value_set_for("task_default_queue"), conf.value_set_for("timezone")) == (True, False)


def test_settings_can_be_patched_copied_and_pickled():
    app = new_app({"task_time_limit": 7})
    assert app.conf.task_time_limit == 7
    with mock.patch.dict(app.conf.changes, task_time_limit=8):
        assert app.conf.task_time_limit == 8
    if celery_has("copying the settings"):
        assert dict(app.conf)["task_time_limit"] == copy.copy(app.conf).task_time_limit == 7
    assert pickle.loads(pickle.dumps(app)).conf.task_time_limit == 7


def test_printed_settings_hide_secrets():
    source = {
        "result_backend": "redis://:hunter2@host/0",
        "MY_SECRET": "hunter2",
        "mine": {"password": "hunter2"},
    }
    conf = new_app({**source, "task_time_limit": 7}, broker="redis://me:hunter2@host/0").conf
    assert "task_time_limit: 7" in conf.humanize()
    assert "hunter2" not in conf.humanize() + repr(conf.table(with_defaults=True))
    assert "hunter2" in repr(conf.table(censored=False))


def test_a_custom_loader():
    class Loader(BaseLoader):
        def read_configuration(self):
            return {"task_time_limit": 7}

    assert new_app(loader=Loader).conf.task_time_limit == 7


def test_autodiscovery_is_lazy_and_skips_packages_without_tasks(write):
    names = ["first/tasks.py", "first/jobs.py", "second/__init__.py", "included.py", "imported.py"]
    write(dict.fromkeys(names, ""))
    app = new_app({"imports": "imported"}, include=["included"])
    app.autodiscover_tasks(["first", "second"])
    app.autodiscover_tasks(lambda: ["first"], related_name="jobs")
    assert "first.tasks" not in sys.modules
    app.loader.import_default_modules()
    assert app.loader.task_modules == {"first.tasks", "first.jobs", "included", "imported"}


@pytest.mark.parametrize("package", ["broken", "absent"])
def test_autodiscovery_does_not_hide_an_import_error(package, write):
    write({"broken/tasks.py": "import absent"})
    with pytest.raises(ModuleNotFoundError, match="absent"):
        new_app().autodiscover_tasks([package], force=True)


@pytest.mark.parametrize("path", ["site_a", "site_a.celery", "site_a.celery:mine", "site_a.celery.mine"])
def test_every_way_to_name_an_app(path, write):
    code = "from celery import Celery; mine = Celery('found', set_as_current=False)"
    write({"site_a/__init__.py": "", "site_a/celery.py": code})
    assert find_app(path).main == "found"


def test_the_order_in_which_an_app_is_looked_for(write):
    def made(name, main):
        return f"from celery import Celery; {name} = Celery({main!r}, set_as_current=False)"

    write({"site_b/__init__.py": made("other", "outer"), "site_b/celery.py": made("mine", "inner")})
    write({"site_c/__init__.py": made("tasks", "attribute"), "site_c/tasks.py": made("app", "module")})
    assert [find_app(path).main for path in ("site_b", "site_c.tasks")] == ["inner", "attribute"]
    for path, error in (("site_none", ImportError), ("site_b:none", ImportError), ("json", AttributeError)):
        with pytest.raises(error):
            find_app(path)


def by_function(name, args, kwargs, options, task=None, **_):
    return {"queue": f"for-{args[0]}"} if name == "feed.fetch" else None


class ByClass:
    def route_for_task(self, task, args=None, kwargs=None):
        return "for-1" if task == "feed.fetch" else None


@pytest.mark.parametrize(
    "routes",
    [
        {"feed.fetch": "for-1"},
        {"feed.*": {"queue": "wrong"}, "feed.fetch": {"queue": "for-1"}},
        {"feed.*": {"queue": Queue("for-1")}, "f*": "wrong"},
        {re.compile(r"(feed|video)\."): {"queue": "for-1"}},
        ([("feed.*", {"queue": "for-1"}), ("feed.f*", {"queue": "wrong"})],),
        by_function,
        [{"video.*": "wrong"}, f"{__name__}.by_function"],
        ByClass(),
        (f"{__name__}.ByClass",),
    ],
)
def test_every_form_of_task_routes(routes):
    route = new_app({"task_routes": routes}).amqp.router.route
    assert route({}, "feed.fetch", (1,), {})["queue"].name == "for-1"
    assert route({"queue": "given"}, "feed.fetch", (1,), {})["queue"].name == "given"
    assert route({}, "mail.send", (1,), {})["queue"].name == "celery"


def test_a_route_to_an_undeclared_queue_can_be_refused():
    app = new_app({"task_routes": {"a": "missing"}, "task_create_missing_queues": False})
    with pytest.raises(QueueNotFound, match="missing"):
        app.amqp.router.route({}, "a")


class Annotator:
    def annotate(self, task):
        return {"rate_limit": "1/s"} if task.name == "mine" else None


@pytest.mark.parametrize(
    "annotations",
    [
        {"mine": {"rate_limit": "1/s"}},
        {"*": {"rate_limit": "1/s"}},
        Annotator(),
        ({}, f"{__name__}.Annotator"),
    ],
)
def test_every_form_of_task_annotations(annotations):
    app = new_app({"task_annotations": annotations})
    assert app.task(name="mine", shared=False)(new_app).rate_limit == "1/s"
