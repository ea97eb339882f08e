"""`retry` and `autoretry_for`."""

import datetime as dt

import pytest
from celery import Task, signals
from celery.exceptions import MaxRetriesExceededError, Retry

from tests.parity.harness import SHIM, WAIT, app, differs, note, notes
from tests.support.celery_versions import needs

pytestmark = pytest.mark.usefixtures("worker")


@app.task(bind=True, max_retries=2, default_retry_delay=0)
def never_works(self, with_exc=False, **options):
    note(self.request.id, self.request.retries)
    raise self.retry(exc=KeyError("mine") if with_exc else None, **options)


@app.task(bind=True)
def second_time(self, value=None, **options):
    request = self.request
    if not request.retries:
        raise self.retry(**{"countdown": 0, **options})
    return {
        "id": request.id,
        "value": value,
        "headers": request.headers,
        "eta": request.eta,
        "limits": request.timelimit,
        "group_id": request.properties.get("MessageGroupId"),
        **request.delivery_info,
    }


@app.task(bind=True)
def catches_retry(self):
    note(self.request.id, self.request.retries)
    if not self.request.retries:
        try:
            self.retry(countdown=0.01)
        except Retry as retry:
            note(f"when-{self.request.id}", retry.when)


@app.task(bind=True)
def waits_for_its_retry(self):
    if self.request.retries:
        return note(self.request.id, "retry")
    self.retry(countdown=0, throw=False)
    notes(self.request.id, 0 if SHIM else 1)
    note(self.request.id, "first run ends")


@app.task
def unbound_without_throwing():
    request = unbound_without_throwing.request
    if request.retries:
        return "again"
    raise unbound_without_throwing.retry(countdown=0, throw=False)


@app.task(bind=True, max_retries=0)
def gives_up(self):
    try:
        self.retry()
    except self.MaxRetriesExceededError as error:
        return str(error)


@app.task(bind=True)
def waits_long(self):
    raise self.retry(exc=KeyError("later"), countdown=3600)


class Spied(Task):
    def apply_async(self, args=None, kwargs=None, **options):
        if options.get("retries"):
            note(options["task_id"], options.get("countdown"))
            options["countdown"] = 0
        return super().apply_async(args, kwargs, **options)


@app.task(
    base=Spied,
    autoretry_for=(LookupError,),
    dont_autoretry_for=(IndexError,),
    retry_backoff=2,
    retry_backoff_max=5,
    retry_jitter=False,
)
def backs_off(kind):
    raise {"key": KeyError, "index": IndexError, "value": ValueError}[kind]


class Retrying(Spied):
    autoretry_for = (KeyError,)
    retry_kwargs = {"max_retries": 1, "countdown": 7}  # noqa: RUF012


@app.task(base=Retrying)
def inherits_autoretry():
    raise KeyError


@app.task(base=Spied, bind=True)
def by_default(self):
    if not self.request.retries:
        self.retry()


@signals.task_retry.connect(sender=None)
def on_retry(sender, request, reason, **_):
    if sender.name == waits_long.name:
        note(request.id, str(reason))


def test_exhaustion_raises_the_given_exception_or_else_its_own():
    plain, given = never_works.delay(), never_works.delay(with_exc=True)
    with pytest.raises(MaxRetriesExceededError):
        plain.get(timeout=WAIT)
    with pytest.raises(KeyError, match="mine"):
        given.get(timeout=WAIT)
    assert notes(plain.id) == notes(given.id) == [0, 1, 2]


def test_max_retries_of_the_call_wins():
    result = never_works.delay(max_retries=1)
    result.get(timeout=WAIT, propagate=False)
    assert notes(result.id) == [0, 1]


def test_exhaustion_can_be_caught_as_an_attribute_of_the_task():
    result = gives_up.delay()
    assert result.get(timeout=WAIT) == f"Can't retry {gives_up.name}[{result.id}] args:() kwargs:{{}}"


def test_id_headers_queue_priority_and_limits_survive():
    result = second_time.apply_async(
        ("v",), headers={"tenant": "acme"}, queue="other", priority=3, time_limit=50
    )
    again = result.get(timeout=WAIT)
    assert (again["id"], again["value"], again["headers"]) == (result.id, "v", {"tenant": "acme"})
    assert (again["routing_key"], again["priority"], again["limits"]) == ("other", 3, [50, None])


def test_a_retry_may_change_arguments_queue_and_options():
    eta = dt.datetime.now(dt.UTC)
    again = second_time.delay(
        args=["new"], kwargs={}, queue="other", countdown=None, eta=eta, MessageGroupId="g"
    ).get(timeout=WAIT)
    assert (again["value"], again["routing_key"], again["eta"], again["group_id"]) == (
        "new",
        "other",
        eta.isoformat(),
        "g",
    )


@app.task(bind=True)
def changes_its_arguments(self, a, b=None, *rest, **more):
    if not self.request.retries:
        raise self.retry(countdown=0, **self.request.headers["again"])
    return [a, b, rest, more]


@needs("merged arguments in a retry")
@pytest.mark.parametrize(
    ("args", "kwargs", "again", "expected"),
    [
        ([], {"a": 1, "b": 2, "c": 3}, {"args": [7]}, [7, 2, [], {"c": 3}]),
        ([], {"a": 1, "rest": 3}, {"args": [7, 8, 9]}, [7, 8, [9], {"rest": 3}]),
        ([1, 2, 3], {"c": 4}, {"kwargs": {"a": 7, "d": 8}}, [7, 2, [3], {"d": 8}]),
        ([1], {}, {"kwargs": {"b": 7}}, [1, 7, [], {}]),
    ],
)
def test_new_arguments_win_over_inherited_ones(args, kwargs, again, expected):
    result = changes_its_arguments.apply_async(args, kwargs, headers={"again": again})
    assert result.get(timeout=WAIT) == expected


def test_catching_retry_does_not_cancel_it():
    result = catches_retry.delay()
    assert notes(result.id, 2) == [0, 1]
    assert notes(f"when-{result.id}", 1) == [0.01]


def test_when_a_retry_can_start():
    order = notes(waits_for_its_retry.delay().id, 2)
    assert order == differs(celery=["retry", "first run ends"], shim=["first run ends", "retry"])


def test_throw_false_returns_the_exception_and_works_unbound():
    assert unbound_without_throwing.delay().get(timeout=WAIT) == "again"


def test_a_waiting_retry_shows_its_state_and_cause():
    result = waits_long.delay()
    assert notes(result.id, 1) == ["Retry in 3600s: KeyError('later')"]
    assert result.state == "RETRY"
    assert isinstance(result.info, KeyError)
    result.revoke()


def test_a_direct_call_raises_and_sends_nothing():
    with pytest.raises(KeyError):
        never_works(with_exc=True)
    with pytest.raises(Retry):
        never_works()


def test_the_default_delay_is_three_minutes_and_passes_through_apply_async():
    result = by_default.delay()
    result.get(timeout=WAIT)
    assert notes(result.id) == [180]


def test_autoretry_backs_off_up_to_its_cap():
    result = backs_off.delay("key")
    with pytest.raises(KeyError):
        result.get(timeout=WAIT)
    assert notes(result.id) == [2, 4, 5]


@pytest.mark.parametrize(("kind", "error"), [("index", IndexError), ("value", ValueError)])
def test_autoretry_leaves_other_errors_alone(kind, error):
    result = backs_off.delay(kind)
    with pytest.raises(error):
        result.get(timeout=WAIT)
    assert notes(result.id) == []


def test_autoretry_options_may_be_class_attributes():
    result = inherits_autoretry.delay()
    result.get(timeout=WAIT, propagate=False)
    assert notes(result.id) == [7]


def test_a_retry_takes_an_exception_whose_repr_raises():
    class Unprintable(Exception):
        def __repr__(self):
            raise RuntimeError("no repr")

    assert str(Retry(exc=Unprintable(), when=1)).startswith("Retry in 1s")
