"""Big and odd arguments, options, results and exceptions."""

import datetime
import decimal
import enum
import math
import os
import uuid

import pytest
from celery import chord

from tests.incidents.harness import cases, echo, fails, limit, report, shared_worker
from tests.parity.harness import WAIT, app, note, notes

pytestmark = shared_worker
MB = 1024 * 1024
PLAIN_IDS = "An id has up to 1,024 characters and no control character.", "A job id must be"
PAYLOAD_SIZE = "A call's arguments may take 64 MiB.", "the limit is 67,108,864"
FILE_NAME = os.fsdecode(b"caf\xe9.txt")


@app.task(bind=True)
def reports_progress(self, text):
    print(text)
    self.update_state(state="PROGRESS", meta={"file": text})
    return text


@report("WeblateOrg/weblate/issues/5041")
@cases("text", surrogate=FILE_NAME, nul="a\0b", percent="100%s %(x)s {0}", astral="\U0001f41f")
def test_odd_text_in_arguments_progress_and_results(text):
    assert reports_progress.delay(text).get(timeout=WAIT) == text


@report("celery/celery/issues/3858")
@cases("text", surrogate=FILE_NAME, nul="a\0b", astral="\U0001f41f", long="x" * 5 * MB)
def test_odd_text_in_an_exception(text):
    error = fails.delay(text).get(timeout=WAIT, propagate=False)
    assert type(error) is ValueError
    assert error.args == (text,)


class Unprintable(Exception):
    def __repr__(self):
        raise RuntimeError("no repr")

    __str__ = __repr__


class UnprintableDict(dict):
    __repr__ = Unprintable.__repr__


@app.task(bind=True, max_retries=1)
def unprintable(self, how):
    if how == "result":
        return UnprintableDict(a=1)
    if how == "retry" and not self.request.retries:
        raise self.retry(exc=Unprintable(), countdown=0)
    if how == "raise":
        raise Unprintable
    return {"a": 1}


@report("celery/celery/issues/481")
@pytest.mark.parametrize("how", ["result", "argument", "retry", "raise"])
def test_an_object_whose_repr_raises(how):
    result = echo.delay(UnprintableDict(a=1)) if how == "argument" else unprintable.delay(how)
    value = result.get(timeout=WAIT, propagate=False)
    assert type(value) is Unprintable if how == "raise" else value == {"a": 1}


class NeedsKeywords(Exception):
    def __init__(self, *, status):
        super().__init__(status, lambda: None)


def recurse():
    recurse()


@app.task(bind=True, max_retries=1)
def raises_oddly(self, how):
    if how == "retry":
        raise self.retry(exc=NeedsKeywords(status=503), countdown=0)
    if how == "recursion":
        recurse()
    circular = []
    circular.append(circular)
    raise {
        "circular": ValueError(circular),
        "group": ExceptionGroup("several", [KeyError(1), OSError(2, "gone")]),
        "decode": UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad"),
        "stop": StopIteration(),
        "memory": MemoryError(),
        "syntax": SyntaxError("bad", ("f.py", 1, 2, "text")),
    }[how]


@report("celery/celery/issues/6990")
@pytest.mark.parametrize("how", ["retry", "recursion", "circular", "group", "decode", "stop", "syntax"])
def test_an_exception_that_is_hard_to_store(how):
    result = raises_oddly.delay(how)
    error = result.get(timeout=WAIT, propagate=False)
    assert result.state == "FAILURE"
    assert "raises_oddly" in result.traceback
    assert "WorkerLost" not in type(error).__name__


@report("celery/celery/issues/2703")
@cases(
    "value",
    big=2**200,
    infinite=math.inf,
    decimal=decimal.Decimal("1.10"),
    bytes=b"\xff\x00",
    moment=datetime.datetime(2024, 1, 2, 3, 4, 5, 6, datetime.UTC),
    type_key={"__type__": "order", "id": 1},
    exception_keys={"exc_type": "KeyError", "exc_message": ["x"], "exc_module": "builtins"},
)
def test_a_value_keeps_its_type_through_a_chord(value):
    assert chord([echo.s(value), echo.s(1)], echo.s()).delay().get(timeout=WAIT) == [value, 1]


class Tier(enum.StrEnum):
    GOLD = "gold"


@app.task(bind=True, max_retries=1)
def reads_a_header(self):
    if not self.request.retries:
        raise self.retry(countdown=0)
    return repr(self.request.headers["tenant"])


@report("celery/celery/issues/7523")
@cases(
    "sent_and_read",
    uuid=(uuid.UUID(int=1), uuid.UUID(int=1)),
    trace_id=(2**127, 2**127),
    enum=(Tier.GOLD, "gold"),
    tuple=((1, 2), [1, 2]),
    moment=(datetime.datetime(2024, 1, 2, tzinfo=datetime.UTC),) * 2,
    bytes=(b"\xff", b"\xff"),
)
def test_a_custom_header_outlasts_a_retry(sent_and_read):
    sent, read = sent_and_read
    assert reads_a_header.apply_async(headers={"tenant": sent}).get(timeout=WAIT) == repr(read)


@app.task
def leaves_a_note(key):
    note(key, "ran")
    return "ran"


@report("dimagi/commcare-hq/pull/37253")
@cases(
    "task_id",
    uuid=uuid.uuid4(),
    number=12345,
    spaces="order 7: {é}*",
    line=limit("order-7\n", *PLAIN_IDS),
    long=limit("x" * 2000, *PLAIN_IDS),
)
def test_a_task_id_that_is_no_uuid_string(task_id):
    key = uuid.uuid4().hex
    result = leaves_a_note.apply_async((key,), task_id=task_id)
    assert notes(key, 1) == ["ran"]
    assert result.get(timeout=WAIT) == "ran"


@report("celery/celery/issues/8967")
@cases("priority", large=50, huge=1000, negative=-1, text="5", fraction=2.5, flag=True)
def test_a_priority_outside_0_to_9(priority):
    assert echo.apply_async((1,), priority=priority).get(timeout=WAIT) == 1


@app.task
def measures(value):
    return sum(map(len, value))


@app.task
def makes(size):
    return "x" * size


@report("celery/celery/issues/1310")
@cases("size", **{"20MB": 20 * MB, "70MB": limit(70 * MB, *PAYLOAD_SIZE)})
def test_a_large_argument(size):
    assert measures.delay(["x" * size]).get(timeout=WAIT) == size


@report("choderalab/perses/issues/400")
@cases("size", **{"20MB": 20 * MB, "70MB": 70 * MB})
def test_a_large_result(size):
    result = makes.delay(size)
    assert len(result.get(timeout=WAIT)) == size
    result.forget()


@report("nautobot/nautobot/issues/2351")
@pytest.mark.limit(*PAYLOAD_SIZE)
def test_a_chord_whose_results_add_up_to_70_mb():
    result = chord([makes.s(5 * MB) for _ in range(14)], measures.s()).delay()
    assert result.get(timeout=WAIT) == 70 * MB


@app.task(bind=True)
def returns_an_object(self, what):
    self.update_state(
        state="PROGRESS", meta={"percent": decimal.Decimal("0.5"), 1: 2**70, "id": uuid.uuid4()}
    )
    return {"result": lambda: echo.delay(1), "signature": lambda: echo.s(1), "nan": lambda: math.nan}[what]()


@report("czue/celery-progress/issues/7")
@cases("what_and_type", result=("result", list), signature=("signature", dict), nan=("nan", float))
def test_odd_progress_and_a_returned_handle(worker, what_and_type):
    before = len(worker.output())
    assert type(returns_an_object.delay(what_and_type[0]).get(timeout=WAIT)) is what_and_type[1]
    assert "Traceback" not in worker.output()[before:]
