"""The task that `start_worker` sends to see that its worker answers."""

from shim.compat import shared_task


@shared_task(name="celery.ping")
def ping() -> str:
    return "pong"
