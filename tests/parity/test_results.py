import copy
import pickle
from datetime import UTC, datetime
from uuid import uuid4

import pytest
from celery import states
from celery.contrib.abortable import AbortableTask
from celery.exceptions import IncompleteStream, SecurityError, TaskRevokedError, TimeoutError
from celery.result import (
    AsyncResult,
    EagerResult,
    GroupResult,
    ResultSet,
    allow_join_result,
    result_from_tuple,
)

from tests.parity.harness import SHIM, WAIT, app, differs, note, notes
from tests.support.celery_versions import celery_has, needs
from tests.support.waiting import wait_until


class Declined(Exception):
    def __init__(self, code):
        super().__init__(code)
        self.code, self.is_final, self.family = code, code < 500, range(400, 500)


class Invalid(Exception):
    def __init__(self, row):
        super().__init__(row)
        self.at, self.fields, self.by_row = (row, (0, 1)), {"name"}, {row: frozenset([1])}


class TwoPart(Exception):
    def __init__(self, what, why):
        super().__init__(f"{what}: {why}")


class Prefixed(Exception):
    def __init__(self, what):
        super().__init__(f"no {what}")


@app.task
def echo(value):
    return value


@app.task
def tell(value, key):
    note(key, value)


@app.task
def decline(code):
    raise Declined(code)


@app.task
def send_two():
    echo.delay("a")
    echo.delay("b")
    return "sent"


@app.task
def wait_inside(task_id, allowed):
    if not allowed:
        return AsyncResult(task_id).get()
    with allow_join_result():
        return AsyncResult(task_id).get()


@app.task(bind=True)
def step_when_told(self):
    for step in (1, 2):
        self.update_state(state="PROGRESS", meta={"step": step})
        notes(self.request.id, step)
    return "done"


@app.task(bind=True)
def declare_success(self):
    self.update_state(state="SUCCESS", meta={"own": True})
    return "returned"


@app.task(bind=True, base=AbortableTask)
def run_until_aborted(self):
    note(self.request.id, "running")
    wait_until(self.is_aborted)
    return "stopped"


def stored(value, state=states.SUCCESS, **options):
    task_id = str(uuid4())
    app.backend.store_result(task_id, value, state)
    return app.AsyncResult(task_id, **options)


def failed(error, **options):
    return stored(error, states.FAILURE, **options)


def unknown(**options):
    return app.AsyncResult(str(uuid4()), **options)


def group_of(*members, **options):
    return app.GroupResult(str(uuid4()), list(members), **options)


def test_a_success_is_described(worker):
    before = datetime.now(UTC)
    result = echo.delay({"a": [1]})
    assert result.get(timeout=WAIT) == {"a": [1]}
    again = AsyncResult(result.id)
    assert (again.state, again.status, again.info, again.traceback) == (
        "SUCCESS",
        "SUCCESS",
        {"a": [1]},
        None,
    )
    assert (again.ready(), again.successful(), again.failed()) == (True, True, False)
    assert not celery_has("AsyncResult.exists") or again.exists()
    done = again.date_done if celery_has("date_done with a zone") else again.date_done.replace(tzinfo=UTC)
    assert before <= done <= datetime.now(UTC)
    assert (again.children, again.name) == ([], None)


def test_get_raises_the_original_exception(worker):
    result = decline.delay(402)
    with pytest.raises(Declined) as raised:
        result.get(timeout=WAIT)
    assert raised.value.code == 402
    assert isinstance(result.get(propagate=False), Declined)
    assert result.failed()
    assert "raise Declined(code)" in result.traceback


def test_children_are_the_tasks_that_it_sent(worker):
    result = send_two.delay()
    assert [value for _, value in result.collect(timeout=WAIT)] == ["sent", "a", "b"]
    assert result.get_leaf() == "b"
    assert [sender for sender, _ in result.iterdeps()] == [None, result, result]
    assert set(result.graph) == {result, *result.children}


def test_a_task_may_wait_only_when_it_says_so(worker):
    with pytest.raises(RuntimeError, match=r"Never call result\.get\(\) within a task"):
        wait_inside.delay(stored(1).id, False).get(timeout=WAIT)
    assert wait_inside.delay(stored(1).id, True).get(timeout=WAIT) == 1


def test_on_message_sees_each_state(worker):
    result, seen = step_when_told.delay(), []

    def on_message(meta):
        if not SHIM and meta["task_id"] != result.id:  # Celery also passes on unread news of earlier calls.
            return
        if (meta["status"], meta["result"]) not in seen:
            seen.append((meta["status"], meta["result"]))
            note(result.id, "go on")

    assert result.get(timeout=WAIT, on_message=on_message) == "done"
    assert seen == [("PROGRESS", {"step": 1}), ("PROGRESS", {"step": 2}), ("SUCCESS", "done")]


def test_on_message_and_the_states_from_before_get(worker):
    result, seen = step_when_told.delay(), []
    wait_until(lambda: app.backend.get_result(result.id) == {"step": 1})
    note(result.id, "go on")
    wait_until(lambda: app.backend.get_result(result.id) == {"step": 2})

    def on_message(meta):
        seen.append(meta["result"])
        note(result.id, "go on")

    result.get(timeout=WAIT, on_message=on_message)
    assert ({"step": 1} in seen) is differs(celery=True, shim=False)
    assert {"step": 2} in seen


def test_a_stored_success_outlasts_what_the_task_then_returns(worker):
    result = declare_success.apply_async(link=tell.s(key := str(uuid4())))
    assert notes(key, 1) == ["returned"]
    assert AsyncResult(result.id).result == {"own": True}


def test_a_failure_without_an_exception():
    result = failed({"own": True})
    try:
        info = result.info
    except ValueError:
        info = "unreadable"
    assert info == differs(celery="unreadable", shim={"own": True})


def test_an_abortable_task_stops_when_asked(worker):
    result = run_until_aborted.delay()
    notes(result.id, 1)
    assert not result.is_aborted()
    result.abort()
    assert result.get(timeout=WAIT) == "stopped"


def test_an_unknown_id_is_pending():
    result = unknown()
    assert (result.state, result.result, result.ready()) == ("PENDING", None, False)
    assert not celery_has("AsyncResult.exists") or not result.exists()
    assert (result.date_done, result.children) == (None, None)
    for timeout in (0, 0.05) if celery_has("get(timeout=0)") else (0.05,):
        with pytest.raises(TimeoutError):
            result.get(timeout=timeout)
    with pytest.raises(IncompleteStream):
        list(result.iterdeps())
    with pytest.raises(ValueError, match="valid id"):
        AsyncResult(None)


def test_only_a_success_is_final():
    success, failure = stored(1), failed(KeyError())
    for result in (success, failure):
        app.backend.mark_as_revoked(result.id, "late")
    assert success.get() == 1
    with pytest.raises(TaskRevokedError, match="late"):
        failure.get()


def test_an_ignored_result_is_none_at_once():
    result = unknown()
    result.ignored = True
    assert result.get() is None


def test_get_raises_a_parents_failure():
    parent = stored(1, parent=group_of(stored(2), failed(KeyError("first"))))
    with pytest.raises(KeyError, match="first"):
        unknown(parent=parent).get(timeout=WAIT)
    with pytest.raises(KeyError, match="first"):
        failed(ValueError(), parent=parent).get(timeout=WAIT)
    assert stored(3, parent=parent).get(follow_parents=False) == 3


def test_get_notices_a_parent_that_fails_meanwhile():
    parent = unknown()
    with pytest.raises(KeyError):
        unknown(parent=parent).get(
            WAIT, on_interval=lambda *_: app.backend.mark_as_failure(parent.id, KeyError())
        )


def test_forget_takes_the_parents_too():
    first = stored(1)
    last = stored(3, parent=group_of(stored(2), first))
    assert last.get() == 3
    last.forget()
    assert (last.state, first.state) == ("PENDING", "PENDING")


def test_callbacks_get_the_id_and_value():
    result, calls = stored(1), []
    result.then(calls.append)
    result.get(callback=lambda *call: calls.append(call))
    assert calls == [result, (result.id, 1)]


def test_identity_copies_and_pickles():
    result = stored(1, parent=stored(0))
    assert result == result.id == result.task_id == str(result)
    assert repr(result) == f"<AsyncResult: {result.id}>"
    assert result.as_list() == [result.id, result.parent.id]
    assert len({result, AsyncResult(result.id)}) == 1
    for same in (copy.copy(result), copy.deepcopy(result), pickle.loads(pickle.dumps(result))):
        assert (same, same.parent, same.get()) == (result, result.parent, 1)


@pytest.mark.parametrize("method", ["get", "join", "join_native"])
def test_a_set_gives_its_values_in_order(method):
    twice = stored(1)
    results = group_of(twice, group_of(stored(2), stored(3)), stored(None))
    assert getattr(results, method)(timeout=WAIT) == [1, [2, 3], None]

    calls = {}
    assert not getattr(results, method)(timeout=WAIT, callback=calls.__setitem__)
    assert calls == {results[0].id: 1, results[1].id: [2, 3], results[2].id: None}

    broken = group_of(stored(1), failed(KeyError("k")))
    with pytest.raises(KeyError):
        getattr(broken, method)(timeout=WAIT)
    assert repr(getattr(broken, method)(timeout=WAIT, propagate=False)) == "[1, KeyError('k')]"
    with pytest.raises(TimeoutError):
        getattr(group_of(stored(1), unknown()), method)(timeout=0.05)


def test_a_set_fails_without_waiting_for_the_rest():
    with pytest.raises(KeyError):
        group_of(unknown(), failed(KeyError())).get(timeout=WAIT)


def test_a_set_sums_up_its_members():
    def summary(*members):
        results = ResultSet(list(members))
        return results.ready(), results.waiting(), results.successful(), results.failed()

    assert summary(stored(1), stored(2)) == (True, False, True, False)
    assert summary(stored(1), unknown()) == (False, True, False, False)
    assert summary(stored(1), failed(KeyError())) == (True, False, False, True)
    assert summary() == (True, False, True, False)
    assert group_of(stored(1), unknown(), group_of(stored(1), unknown())).completed_count() == 1
    results = group_of(stored(1), stored(2))
    assert {key: meta["result"] for key, meta in results.iter_native()} == {
        results[0].id: 1,
        results[1].id: 2,
    }


def test_a_set_can_be_changed():
    a, b, c = stored(1), stored(2), stored(3)
    results = ResultSet([a])
    results.add(AsyncResult(a.id))
    results.update([b, c, a])
    results.remove(b.id)
    results.discard(b)
    results.add(b)
    assert (list(results), len(results), results.join(timeout=WAIT)) == ([a, c, b], 3, [1, 3, 2])
    with pytest.raises(KeyError):
        results.remove(unknown())
    results.clear()
    assert results.get() == []


@needs("get() of a restored group")
def test_a_group_is_saved_restored_and_deleted():
    results = group_of(stored(1, parent=stored(0)), group_of(stored(2)), parent=stored(9))
    assert GroupResult.restore(results.id) is None
    results.save()
    for same in (GroupResult.restore(results.id), result_from_tuple(results.as_tuple())):
        assert (same, same[0].parent, same.get(timeout=WAIT)) == (results, results[0].parent, [1, [2]])
    assert pickle.loads(pickle.dumps(results)).results == results.results
    results.delete()
    assert GroupResult.restore(results.id) is None


@needs("an EagerResult's name")
def test_an_eager_result_needs_no_backend():
    success, failure = EagerResult("a", 1, "SUCCESS", name="t"), EagerResult("b", KeyError(), "FAILURE", "tb")
    assert (success.get(), success.ready(), success.name, repr(success)) == (1, True, "t", "<EagerResult: a>")
    assert pickle.loads(pickle.dumps(success)).get() == copy.copy(success).get() == 1
    with pytest.raises(KeyError):
        failure.get()
    assert (failure.get(propagate=False), failure.traceback) == (failure.result, "tb")
    assert EagerResult("c", 1, "IGNORED").get() is None
    assert group_of(success, success).get() == [1, 1]
    success.revoke()
    assert success.state == "REVOKED"


def test_an_exception_whose_constructor_changes_its_arguments():
    two_part, prefixed = failed(TwoPart("card", "expired")).result, failed(Prefixed("stock")).result
    assert type(two_part) is differs(celery=Exception, shim=TwoPart)
    assert "card: expired" in str(two_part)
    assert str(prefixed) == differs(celery="no no stock", shim="no stock")


def test_an_attribute_of_a_failure_that_celery_stored():
    error = failed({"exc_type": "Declined", "exc_module": __name__, "exc_message": [402]}).result
    assert (type(error), error.code) == (Declined, 402)
    assert getattr(error, "is_final", None) is differs(celery=True, shim=None)


def test_an_exceptions_containers_keep_their_types():
    error = failed(Invalid(7)).result
    assert (error.at, error.fields, error.by_row) == ((7, (0, 1)), {"name"}, {7: frozenset([1])})


def test_an_attribute_that_the_serializer_cannot_hold():
    error = failed(Declined(402)).result
    assert (error.is_final, error.family) == (True, differs(celery=range(400, 500), shim="range(400, 500)"))


def test_an_exception_of_an_unknown_class_keeps_its_name():
    error = failed({"exc_type": "Gone", "exc_module": "not.loaded", "exc_message": ["why"]}).result
    assert (type(error).__name__, error.args, isinstance(error, Exception)) == ("Gone", ("why",), True)
    assert failed(KeyError(object)).result.args == ("<class 'object'>",)


def test_a_stored_function_is_refused(tmp_path):
    with pytest.raises(SecurityError):
        failed({"exc_type": "mkdir", "exc_module": "os", "exc_message": [str(tmp_path / "made")]}).get(WAIT)
    assert not (tmp_path / "made").exists()


def test_a_stored_system_exit():
    error = failed({"exc_type": "SystemExit", "exc_module": "builtins", "exc_message": [3]}).result
    assert isinstance(error, SystemExit) is differs(celery=True, shim=False)
