"""The Django and Flask projects in examples/, with workers. For Celery, the imports are swapped back."""

import contextlib
import json
import re
import shutil
import textwrap

import pytest

from tests.parity.harness import ON_CORE, SHIM, url_for
from tests.support.celery_versions import needs
from tests.support.processes import ROOT, Process

COMMAND = "shim" if ON_CORE else "celery"
PACKAGE = "shim.compat" if SHIM else "celery"

# Autodiscovery ignores this module: only the URLs import it, and only the system checks import those.
PROBES = """
import os
from asgiref.sync import sync_to_async
from django.db import connection
from {package} import shared_task, signals
from .models import Order

@signals.import_modules.connect
def query_before_forking(**_):
    Order.objects.count()

@shared_task
def probe():
    was_open = connection.connection is not None
    Order.objects.count()
    return [os.getpid(), was_open]

@shared_task
async def async_probe():
    return await sync_to_async(probe.run)()
"""


class Project:
    def __init__(self, name, folder, stack):
        self.folder = shutil.copytree(
            ROOT / "examples" / name,
            folder / name,
            ignore=shutil.ignore_patterns("db.sqlite3", "__pycache__"),
        )
        for path in self.folder.rglob("*.py"):
            path.write_text(path.read_text().replace("shim.compat", PACKAGE))
        self.env = {"REDIS_URL": url_for(name), "C_FORCE_ROOT": "1"}
        self.stack = stack

    def append(self, path, text):
        with (self.folder / path).open("a") as file:
            file.write(text)

    def start(self, *args, **env):
        return self.stack.enter_context(Process(*args, cwd=self.folder, env=self.env | env))

    def worker(self, app, *flags, **env):
        flags = ["-c", "1", "-l", "info", "--without-mingle", "--without-gossip", *flags]
        return self.start("-m", COMMAND, "-A", app, "worker", *flags, **env).wait_for("ready.")

    def run(self, *args, **env):
        process = self.start(*args, **env)
        assert process.wait() == 0, process.output()
        return process.output()

    def evaluate(self, prelude, code, **env):
        """Run code in the project, and return what it leaves in `answer`."""
        script = f"{prelude}\n{textwrap.dedent(code)}\nimport json; print('answer:', json.dumps(answer))"
        # Not simply the last line: a finalizer may complain as the interpreter exits.
        return json.loads(re.search("answer: (.*)", self.run("-c", script, **env))[1])


@pytest.fixture(scope="module")
def new_project(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield lambda name: Project(name, tmp_path_factory.mktemp("project"), stack)


@pytest.fixture(scope="module")
def shop(new_project):
    project = new_project("django_project")
    project.run("manage.py", "migrate", "--skip-checks")
    project.append("orders/probes.py", PROBES.format(package=PACKAGE))
    project.append("shop/urls.py", "import orders.probes\n")
    project.append("shop/settings.py", "CELERY_DB_REUSE_MAX = int(os.environ.get('REUSE', 0))\n")
    return project


@pytest.fixture(scope="module")
def shop_worker(shop):
    return shop.worker("shop")


def in_django(project, code, **env):
    return project.evaluate("from shop import celery_app as app\nimport django; django.setup()", code, **env)


@needs("delay_on_commit")
def test_a_django_view_sends_on_commit_and_the_worker_finds_the_task(shop, shop_worker):
    code = """
        from django.test import Client
        from tests.support.waiting import wait_until

        client = Client()
        url = f"/orders/{client.post('/orders/', {'item': 'tea'}).json()['id']}/"
        wait_until(lambda: client.get(url).json()["confirmed"])
        answer = client.get(url).json()
    """
    assert in_django(shop, code) == {"item": "tea", "confirmed": True}
    shop_worker.wait_for("Confirmed an order of tea")


@needs("delay_on_commit")
def test_djangos_own_test_runner_with_override_settings_needs_no_redis(shop):
    assert "Ran 1 test" in shop.run("manage.py", "test", REDIS_URL="")


@needs("delay_on_commit")
def test_nothing_is_sent_before_a_commit_or_after_a_rollback(shop):
    code = f"""
        from django.db import transaction
        from {PACKAGE}.signals import before_task_publish
        from orders.tasks import count_unconfirmed as task

        answer = []
        before_task_publish.connect(lambda routing_key, **_: answer.append(routing_key), weak=False)
        with transaction.atomic():
            task.apply_async_on_commit(queue="rolled-back")
            transaction.set_rollback(True)
        with transaction.atomic():
            answer.append(task.apply_async_on_commit(queue="committed"))
    """
    assert in_django(shop, code) == [None, "committed"]


@needs("delay_on_commit")
@pytest.mark.skipif(not ON_CORE, reason="Celery has no native tasks")
def test_a_native_task_waits_for_the_commit_too(shop):
    code = """
        from django.conf import settings
        from django.db import transaction

        settings.CELERY_TASK_ALWAYS_EAGER = True
        answer = []
        task = app.native.task(lambda word: answer.append(word), name="native")
        with transaction.atomic():
            task.delay_on_commit("rolled back")
            transaction.set_rollback(True)
        with transaction.atomic():
            task.delay_on_commit("committed")
            answer.append("open")
    """
    assert in_django(shop, code) == ["open", "committed"]


def test_settings_follow_djangos_even_when_assigned(shop):
    code = """
        from django.conf import settings

        answer = [str(app.timezone), list(app.conf.beat_schedule), app.conf.task_always_eager]
        settings.CELERY_TASK_ALWAYS_EAGER = True
        answer.append(type(app.tasks.get("celery.accumulate").delay(1)).__name__)
    """
    assert in_django(shop, code) == ["Europe/Berlin", ["nightly"], False, "EagerResult"]


def test_system_checks_run_at_start_unless_skipped(shop):
    code = "app.loader.import_default_modules(); answer = [n for n in sorted(app.tasks) if 'orders' in n]"
    discovered = ["orders.tasks.confirm", "orders.tasks.count_unconfirmed"]
    assert in_django(shop, code) == ["orders.probes.async_probe", "orders.probes.probe", *discovered]
    assert in_django(shop, code, CELERY_SKIP_CHECKS="1") == discovered


PROBE_THRICE = "answer = [app.send_task('orders.probes.{}', queue={!r}).get(60) for _ in range(3)]"


@pytest.mark.parametrize("probe", ["probe", "async_probe"] if SHIM else ["probe"])
def test_each_task_gets_a_fresh_database_connection(shop, shop_worker, probe):
    pids, were_open = zip(*in_django(shop, PROBE_THRICE.format(probe, "celery")), strict=True)
    assert len(set(pids)) == 1
    assert were_open == (False, False, False)


def test_connections_can_be_reused_but_never_across_a_fork(shop):
    worker = shop.worker("shop.celery:app", "-Q", "reusing", REUSE="10")
    probes = in_django(shop, PROBE_THRICE.format("probe", "reusing"))
    worker.kill()
    assert [was_open for _, was_open in probes] == [False, True, True]


def test_flask_tasks_run_in_the_app_context(new_project):
    project = new_project("flask_project")
    project.worker("worker")
    code = """
        from concurrent.futures import ThreadPoolExecutor
        from tests.support.waiting import wait_until

        def visit():
            url = f"/reports/{client.post('/reports', data={'amount': [2, 3.5]}).json['id']}"
            wait_until(lambda: client.get(url).json["state"] != "PENDING")
            return client.get(url).json

        answer = ThreadPoolExecutor().submit(visit).result()
    """
    prelude = "import reports; client = reports.create_app().test_client()"
    assert project.evaluate(prelude, code) == {"state": "SUCCESS", "total": "5.50 EUR"}


def test_beat_finds_the_projects_apps_when_python_does_not_add_the_folder(shop):
    # -P starts it as the installed command starts.
    beat = shop.start("-P", "-m", COMMAND, "-A", "shop", "beat", "-l", "info")
    beat.wait_for("beat: Starting").kill()
