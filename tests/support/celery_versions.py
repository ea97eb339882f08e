"""What the installed Celery does, where its versions differ. Under the alias, shim is held to all of it."""

import celery
import pytest

_NEW_IN = {
    (5, 4): [
        "a frozen chain's id",
        "an EagerResult's name",
        "date_done with a zone",
        "delay_on_commit",
        "replaced_task_nesting",
        "status 0 after a remote shutdown",
        "the order of a lazy header",
    ],
    (5, 5): [
        "a check of the soft limit",
        "a key prefix with its own separator",
        "a worker that reads SQS through a current boto3",
        "an eager group of one as its member",
        "crontab.from_string",
        "crontabs across a clock change",
        "date_done in the app's zone",
        "delay queues",
        "months by name",
        "pydantic=True",
        "soft shutdown",
        "the request in a direct call",
    ],
    (5, 6): [
        "a call's ignore_result",
        "a failed header before a chain",
        "an eager request's task and lineage",
        "REVOKED stored at once",
    ],
    (5, 7): [
        "%% in a node format",
        "a beat that outlives a broken entry",
        "a body that fails before it is revoked",
        "a chain as a replacement with links",
        "a chord that waits for a chord in its header",
        "a countdown on a chord's header",
        "a group that ends a lone chain",
        "a rate limit without a first burst",
        "a receiver for each object of a class",
        "a revoke that leaves a running job its state",
        "a silent source that is loaded late",
        "a success that outlives an error in on_success",
        "a task's options in send_task",
        "acks_on_timeout",
        "assignments over a namespaced source",
        "AsyncResult.exists",
        "CancelledError as a failure",
        "Celery 3's names under a namespace",
        "children and stamps in a database",
        "copying the settings",
        "cpu_budget",
        "defaults apart from assignments",
        "empty parts in a workflow",
        "error callbacks that outlive each other",
        "get() of a restored group",
        "get(timeout=0)",
        "intervals in elapsed time",
        "links in a chord's apply_async",
        "merged arguments in a retry",
        "on_failure after a hard limit",
        "one id for the body of a chain sent twice",
        "pydantic models as arguments",
        "Reject as a failure",
        "remote control of beat",
        "request.time_limit",
        "result_compression",
        "result_failure_expires",
        "retry_on_worker_lost",
        "runtime in task_success",
        "scheduled jobs in query_task",
        "solar events in a polar night",
        "stored arguments on an error callback by id",
        "stored chords with a workflow as their body",
        "the celery_beat_task header",
        "ValueError for an impossible date",
        "worker_log_datefmt",
    ],
}
_SINCE = {feature: version for version, features in _NEW_IN.items() for feature in features}


def celery_has(feature):
    return tuple(map(int, celery.__version__.split(".")[:2])) >= _SINCE[feature]


def needs(feature):
    return pytest.mark.skipif(not celery_has(feature), reason=f"Celery {celery.__version__} lacks {feature}")


def create_tables(app):
    """Celery 5.3 and 5.4 make the tables only for the first database that a process uses."""
    from celery.backends.database import SessionManager

    if app.conf.result_backend.startswith("db+"):
        app.backend.ResultSession(SessionManager()).close()
