"""A throttled backlog as 0.1.0 stored it. That release's own code writes it, from this repository's history.

python -m tests.stored.backlog
"""

import functools
import os
import tempfile
import time

COUNT = 210  # This is more than one script moves.
TASKS = ("rate", "concurrency", "rate_limit")
_RELEASE = "8b559d1"


def build(url, seen=None):
    """Without `seen` it is the old app, whose limits hold all but one job of each task."""
    from shim.compat import Celery

    app, is_old = Celery("backlog", broker=url, set_as_current=False), seen is None

    def note(task, number):
        if not is_old:
            seen.append((task, number))
        elif task == "concurrency":
            time.sleep(3600)

    app.native.task(name="rate", queue="celery", rate="1/d" if is_old else "9999/s")(note)
    app.native.task(name="concurrency", queue="celery", concurrency=1)(note)
    app.task(name="rate_limit", rate_limit="1/h" if is_old else None, shared=False, lazy=False)(note)
    return app


@functools.cache
def __getattr__(name):
    if name != "app":
        raise AttributeError(name)
    return build(os.environ["STORED_URL"])


def send():
    app = __getattr__("app")
    for number in range(COUNT):
        for task in TASKS[:2]:
            app.native.tasks[task].options(job_id=f"{task}-{number}").enqueue_sync(task, number)
        app.send_task("rate_limit", ["rate_limit", number], task_id=f"rate_limit-{number}")


def main():
    import shutil
    import subprocess

    from tests.stored import copies
    from tests.support.processes import ROOT, Process
    from tests.support.servers import RedisServer
    from tests.support.waiting import wait_until

    with tempfile.TemporaryDirectory() as folder, RedisServer(folder) as server:
        archive = subprocess.check_output(["git", "archive", _RELEASE, "shim"], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        shutil.copy(__file__, folder)
        client, options = server.client(), {"cwd": folder, "env": {"STORED_URL": server.url()}}
        with Process("-c", "import backlog; backlog.send()", **options) as sender:
            assert sender.wait() == 0, sender.output()
        with Process(
            "-m", "shim", "-A", "backlog:app", "worker", "-c", 2, "-n", "w@host", **options
        ) as worker:
            parked = len(TASKS) * (COUNT - 1)
            wait_until(lambda: client.hlen("shim:{default}:parked") == parked, message=worker.output)
        assert not client.exists("shim:{default}:rules"), "A newer release ran."
        copies.save(client, copies.FOLDER / "backlog-of-format-1.json")


if __name__ == "__main__":
    main()
