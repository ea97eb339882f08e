"""What a web process does with Django's tasks."""

import asyncio
from datetime import datetime, timedelta

import django
from django.core.management import call_command
from django.test import override_settings
from django.utils import timezone

from shim.core.ops import fleet, queries
from tests.compat.addons.samples.notes import URL, WAIT, release  # noqa: F401
from tests.support.waiting import wait_until

django.setup()

from tests.compat.addons.samples.mail import jobs  # noqa: E402

backend = jobs.add.get_backend()


def migrate():
    call_command("migrate", verbosity=0)


def enqueue(name, args=(), kwargs=None, using=None):
    return getattr(jobs, name).using(**using or {}).enqueue(*args, **kwargs or {}).id


def enqueue_later(seconds):
    return jobs.add.using(run_after=timezone.now() + timedelta(seconds=seconds)).enqueue(1, 2).id


def seconds_until_a_naive_time(seconds):
    with override_settings(USE_TZ=False):
        result = jobs.add.using(run_after=datetime.now() + timedelta(seconds=seconds)).enqueue(1, 2)
    ((_, delivery),) = backend.app.store.run(queries.deliveries(result.id))
    return delivery.due - timezone.now().timestamp()


def look(result_id):
    result = backend.get_result(result_id)
    fields = "status args kwargs backend enqueued_at started_at last_attempted_at finished_at attempts"
    return {
        **{name: getattr(result, name) for name in fields.split()},
        **{name: getattr(result.task, name) for name in ("name", "priority", "queue_name", "run_after")},
        "errors": [[error.exception_class.__name__, error.traceback] for error in result.errors],
        "value": result.return_value if result.status == "SUCCESSFUL" else None,
    }


def finished(result_id):
    result = backend.get_result(result_id)
    wait_until(lambda: result.refresh() or result.is_finished, WAIT)
    return look(result_id)


def round_trip_async():
    async def main():
        result = await jobs.count_async.aenqueue("types")
        while not result.is_finished:
            await asyncio.sleep(0.02)
            await result.arefresh()
        return (await jobs.count_async.aget_result(result.id)).return_value

    return asyncio.run(asyncio.wait_for(main(), WAIT))


def native(method, *args):
    answer = getattr(backend.app, f"{method}_sync")(*args)
    return getattr(answer, "id", answer)


def known_to_workers():
    return [name for worker in backend.app.store.run(fleet.roster()) for name in worker.info["tasks"]]


def native_result(result_id):
    return backend.app.job(result_id).result_sync(60)


def abort(result_id):
    return backend.app.job(result_id).abort_sync()


def replay(result_id):
    wait_until(lambda: backend.app.replay_sync(*(d for d in native("dead_letters") if d.id == result_id)))


def error_of(function, *args):
    try:
        globals()[function](*args)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def result_of_another_task(result_id):
    jobs.bounce.get_result(result_id)


def configure(options):
    return type(backend)("other", {"OPTIONS": options}).app


def kept_for(keep):
    return type(backend)("other", {"OPTIONS": {"URL": URL, "KEEP_RESULT": keep}}).keep_result
