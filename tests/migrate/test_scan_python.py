import pytest

APP = 'from celery import Celery\napp = Celery("shop")\n'


def problems(report):
    return [(found["line"], found["status"]) for found in report["findings"] if found["status"] != "ready"]


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("from celery.contrib.migrate import move", "celery.contrib.migrate.move"),
        ("from shim.compat.backends.s3 import S3Backend", "celery.backends.s3"),
        ("from celery.task import periodic_task", "celery.task.periodic_task"),
        ("from celery import no_such_name", "celery.no_such_name"),
        ("import celery as c; c.backends.mongodb.MongoBackend", "celery.backends.mongodb"),
        ("patch('celery.worker.loops.asynloop')", "celery.worker.loops"),
        ("app.conf.worker_agent = 'my:Agent'", "worker_agent"),
        ("app.conf['worker_pool'] = 'eventlet'", "worker_pool"),
        ("app.conf.update(result_backend='mongodb://user:secret@db')", "result_backend"),
        ("app.conf.update({'result_backend': f'mongodb://{host}'})", "result_backend"),
        ("other = Celery(backend='s3://')", "result_backend"),
        ("CELERY_RESULT_BACKEND = os.environ.get('URL', 'cassandra://')", "CELERY_RESULT_BACKEND"),
        ("url = url or 'mongodb://'; app.conf.result_backend = url", "result_backend"),
        ("CELERYD_POOL: str = 'eventlet'", "CELERYD_POOL"),
        ("class Config: worker_pool = 'eventlet'", "worker_pool"),
        ("@app.task(Strategy='x:y')\ndef f(): ...", "Strategy"),
        ("class Base(app.Task): Strategy = 'x:y'", "Strategy"),
        ("from flower.utils import broker", "flower"),
        ("subprocess.run(['celery', '-A', name, 'flower'])", "celery flower"),
    ],
)
def test_what_is_refused_blocks_its_module(scan, code, cause):
    report = scan({"shop.py": APP + code})
    (finding,) = report["findings"]
    assert (finding["file"], finding["line"], finding["status"]) == ("shop.py", 3, "blocked")
    assert cause in finding["cause"]
    assert finding["fix"]
    assert report["modules"][0]["status"] == "blocked"
    assert "secret" not in str(report)


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("CELERY_BROKER_URL = env('BROKER', default='amqp://user:secret@mq')", "`amqp`"),
        ("other = Celery(broker='sqs://')", "`sqs`"),
        ("redis.llen('celery')", "Celery's queues"),
        ("redis.hlen('unacked')", "Celery's queues"),
        ("redis.lrange(queue_name, 0, -1)", "lrange"),
        ("redis.keys(f'celery-task-meta-{id}')", "result keys"),
        ("redis.smembers(b'_kombu.binding.celery')", "Celery's queues"),
        ("from sentry_sdk.integrations.celery import CeleryIntegration", "sentry-sdk"),
        ("IGNORED = ['celery.exceptions.Retry']", "celery.exceptions.Retry"),
        ("os.system('celery -A shop worker')", "celery worker"),
    ],
)
def test_what_a_person_must_look_at_needs_attention(scan, code, cause):
    report = scan({"shop.py": APP + code})
    assert problems(report) == [(3, "needs attention")]
    assert any(cause in finding["cause"] for finding in report["findings"])
    assert "secret" not in str(report)


def test_an_override_that_nothing_would_call_needs_attention(scan):
    code = """
        from celery.backends.redis import RedisBackend

        class Mine(RedisBackend):
            def set(self, key, value): ...
            def chord_error_from_stack(self, callback): ...
    """
    assert problems(scan({"backend.py": code})) == [(5, "needs attention")]


def test_ordinary_code_is_ready(scan):
    code = """
import celery.exceptions, sentry_sdk, ddtrace
from celery import signals, states
from celery.schedules import crontab
from kombu import Queue
app.conf.update(broker_url="redis://cache", result_backend="django-db", task_protocol=2, my_own=1)
CELERY_WORKER_POOL = "threads"
RENAMED = {"CELERY_WORKER_POOL": "CELERYD_POOL"}
LOGGING = {"loggers": {"celery.app.trace": {}}, "formatters": {"f": {"()": "celery.app.log.TaskFormatter"}}}
patch("celery.app.task.Task.delay")
redis.llen("feed:1")
print("Start a celery worker first", celery.exceptions.Retry, celery.__version__, states.SUCCESS)

@app.task(bind=True, once={"graceful": True})
def work(self):
    worker_pool = "mine"

def configure(celery):
    celery.conf.update()
"""
    report = scan({"shop.py": APP + code})
    assert report["findings"] == []
    assert report["modules"][0]["tasks"] == ["shop.work"]


def test_what_cannot_matter_or_cannot_be_seen_is_only_a_note(scan):
    code = """
        CELERY_WORKER_PREFETCH_MULTIPLIER = 1
        CELERY_RESULT_BACKEND = os.environ["RESULTS"]
        CELERY_BROKER_TRANSPORT_OPTIONS = {"visibility_timeout": 9}
    """
    report = scan({"settings.py": code})
    assert [(found["line"], found["status"]) for found in report["findings"]] == [
        (n, "ready") for n in (1, 2, 3)
    ]
    assert report["status"] == "ready"


def test_a_configuration_module_is_known_by_its_settings(scan):
    report = scan(
        {"conf.py": "broker_url = 'redis://'\nworker_pool = 'eventlet'", "pools.py": "worker_pool = 4"}
    )
    assert [(module["module"], module["status"]) for module in report["modules"]] == [("conf", "blocked")]


def test_other_libraries_tasks_and_a_local_celery_are_not_celerys(scan):
    files = {
        "fabfile.py": "import invoke\n@invoke.task\ndef deploy(c): ...",
        "proj/__init__.py": "from .celery import anything",
        "proj/views.py": "from proj import celery\ncelery.anything()",
    }
    assert scan(files)["modules"] == []


def test_nothing_is_imported(scan, tmp_path):
    scan({"tasks.py": "import celery\nopen('ran', 'w')"})
    assert not (tmp_path / "ran").exists()


def test_a_module_that_does_not_parse_is_blocked(scan):
    assert problems(scan({"a.py": "import celery\ndef f(:\n", "b.py": b"import celery\0"})) == [
        (2, "blocked"),
        (1, "blocked"),
    ]


def test_clashing_names_block_both_modules(scan):
    report = scan(
        {
            "shop/a.py": "from celery import shared_task\n@shared_task\ndef send(): ...",
            "shop/b.py": "NAME = 'shop.a.send'\n\n@app.task(name=NAME)\ndef other(): ...",
            "shop/c.py": "@app.task\ndef send(): ...",
        }
    )
    assert [module["status"] for module in report["modules"]] == ["blocked", "blocked", "ready"]
    assert "shop/b.py:3" in report["findings"][0]["cause"]


def test_a_repeated_def_clashes_but_alternatives_do_not(scan):
    task = "@app.task\ndef f(): ...\n"
    branch = "if x:\n  @app.task\n  def f(): ...\nelse:\n  @app.task\n  def f(): ...\n"
    assert [module["status"] for module in scan({"a.py": task * 2, "b.py": branch})["modules"]] == [
        "blocked",
        "ready",
    ]


def test_a_name_shared_by_separate_services_only_needs_attention(scan):
    task = "@app.task(name='ping')\ndef f(): ...\n@app.task\ndef g(): ..."
    report = scan({"a/tasks.py": task, "a/pyproject.toml": "", "b/tasks.py": task, "b/pyproject.toml": ""})
    assert problems(report) == [(1, "needs attention")] * 2


def test_the_order_is_app_then_leaves_then_what_is_blocked_then_tests(scan):
    task = "from celery import shared_task\n@shared_task\ndef f(): ...\n"
    report = scan(
        {
            "src/shop/__init__.py": "",
            "src/shop/a_blocked.py": task + "import celery.contrib.migrate",
            "src/shop/billing.py": task + "from .mail import f",
            "src/shop/done.py": task.replace("celery", "shim.compat"),
            "src/shop/mail.py": task,
            "src/shop/z_app.py": APP,
            "tests/test_it.py": APP,
        }
    )
    assert report["order"] == ["shop.z_app", "shop.mail", "shop.billing", "shop.a_blocked", "tests.test_it"]
    assert [module["module"] for module in report["modules"] if module["swapped"]] == ["shop.done"]
