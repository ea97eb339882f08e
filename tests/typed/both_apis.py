"""Each API's calls on the other's tasks. checkers.py says how it is read."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, assert_type

from shim import Call, Job, gather
from shim.compat import Celery, Task, chord, group, shared_task
from shim.compat.result import AsyncResult

app = Celery("typed")
settings: Any = app.conf
Untyped: Any = Task


class Billing(Task):
    currency = "EUR"

    def refund(self, cents: int) -> None: ...


class Deferring(Task):
    def apply_async(self, *args: Any, **kwargs: Any) -> Any: ...


class Report(Task[[int], str]):
    pages = 3

    def run(self, year: int) -> str:
        return ""


report = app.register_task(Report())


@app.task
def add(x: int, y: int) -> int:
    return x + y


@app.task(bind=True, max_retries=settings.retries, queue="mail")
def mail(self: Task, user: int, subject: str, *, urgent: bool = False) -> None: ...


@shared_task(name="fetch")
async def fetch(url: str) -> bytes:
    return b""


@shared_task
def total(numbers: Sequence[float]) -> float:
    return sum(numbers)


@app.task(base=Billing)
def charge(user: int, amount: float) -> str:
    return ""


@shared_task(bind=True, base=Billing, acks_late=True)
def settle(self: Billing, batch: int) -> None: ...


@app.task(base=Deferring)
def deferred(user: int) -> None: ...


@app.task(base=Untyped)
def locked(user: int) -> None: ...


@app.task(team="search")
def index(text: str) -> int:
    return 0


@app.task
def vague(x: int) -> Any: ...


@app.native.task(retries=3)
async def double(x: int) -> int:
    return 2 * x


@app.native.task
def size(data: bytes, extra: int = 0) -> int:
    return len(data) + extra


async def correct() -> None:
    assert_type(await add.enqueue(1, y=2), Job[int])
    assert_type(await (await charge.options(delay=5).enqueue(1, 9.99)).result(), str)
    assert_type(await fetch.enqueue("u"), Job[bytes])
    assert_type(fetch.options(key=7).options(expires=timedelta(1)).enqueue_sync("u"), Job[bytes])
    assert_type(mail.options(at=datetime.now(UTC)).enqueue_sync(1, "hi", urgent=True), Job[None])
    assert_type(report.enqueue_sync(2020), Job[str])
    assert_type(settle.call(batch=1), Call[None])
    assert_type(locked.call(1), Call[None])
    assert_type(add.call(1, 2).then(add, 3).then(double).then(charge, 9.99), Call[str])
    assert_type(charge.call(1, 2).then(fetch), Call[bytes])
    assert_type(charge.call(1, 2).then(fetch.options(priority="low")).then(size, extra=1), Call[int])
    assert_type(double.call(1).then(mail.options(delay=1), "hi", urgent=True), Call[None])
    assert_type(double.call(1).then(report).then(index), Call[int])
    assert_type(gather([add.call(1, 2), double.call(1)]).then(total), Call[float])
    assert_type(await app.native.enqueue_many([add.call(1, 2)]), list[Job[int]])
    assert_type(app.native.job("id", add), Job[int])
    assert_type(app.native.job("id", fetch), Job[bytes])
    assert_type(app.native.job("id", double), Job[int])
    vague.call(1).then(fetch)
    add.call(1, 2).then(vague).then(size)
    assert_type(double.delay(1), AsyncResult[int])
    assert_type(double.options(retries=1).delay(x=1).get(), int)
    assert_type(size.apply_async((b"",), countdown=1).get(), int)
    assert_type(await double(1), int)
    assert_type(await double.enqueue(1), Job[int])
    double.delay_on_commit(1)
    add.delay_on_commit(1, y=2)
    add.apply_async_on_commit((1, 2), countdown=1)
    (add.si(1, 2) | double.s() | size.si(b"") | double.signature((1,), immutable=True)).delay()
    chord(group(double.s(1), add.s(1, 2)), total.s())
    charge.refund(1)
    print(charge.currency, settle.currency, report.pages, index.team, locked.anything)
    print(mail.queue, mail.max_retries, add.name, add.__name__, add.__wrapped__, add.request.id)
    deferred.apply_async((1,), after_commit=True)
    add.apply_async((1, 2), stamped_headers=["batch"], batch="b")


async def wrong() -> None:
    await add.enqueue(1, "2")  # wrong
    await add.enqueue(1)  # wrong
    await add.enqueue(1, 2, 3)  # wrong
    await add.enqueue(1, z=2)  # wrong
    await mail.enqueue(mail, 1, "hi")  # wrong
    await mail.enqueue(1, "hi", True)  # wrong
    await fetch.enqueue(1)  # wrong
    await charge.enqueue("1", 9.99)  # wrong
    await vague.enqueue("1")  # wrong
    settle.enqueue_sync()  # wrong
    locked.enqueue_sync("1")  # wrong
    index.enqueue_sync(1)  # wrong
    report.enqueue_sync("2020")  # wrong
    add.enqueue_sync(1, 2).result_sync().upper()  # wrong
    add.options(dealy=5)  # wrong
    add.options(countdown=5)  # wrong
    add.options(delay="5")  # wrong
    add.options(retries=3)  # wrong
    charge.options(queue=1)  # wrong
    await add.options(delay=5).enqueue(1, "2")  # wrong
    fetch.options(delay=5).options(queue="q").enqueue_sync()  # wrong
    add.call(1)  # wrong
    fetch.call(b"u")  # wrong
    add.call(1, 2).then(fetch)  # wrong
    add.call(1, 2).then(add)  # wrong
    add.call(1, 2).then(add, "3")  # wrong
    add.call(1, 2).then(add, 3, 4)  # wrong
    add.call(1, 2).then(mail.options(delay=1), "hi", urgnet=True)  # wrong
    add.call(1, 2).then(size)  # wrong
    add.call(1, 2).then(add.s(3))  # wrong
    add.call(1, 2).then(print)  # wrong
    fetch.call("u").then(double)  # wrong
    double.call(1).then(index)  # wrong
    gather([charge.call(1, 2)]).then(total)  # wrong
    gather([add.s(1, 2)])  # wrong
    double.delay("1")  # wrong
    size.delay()  # wrong
    charge.delay(1)  # wrong
    report.delay("2020")  # wrong
    double.options(retries=1).delay(y=1)  # wrong
    add.delay_on_commit(1, "2")  # wrong
    mail.delay_on_commit(1)  # wrong
    charge.delay_on_commit(1, "2")  # wrong
    double.delay_on_commit("1")  # wrong
    add.si(1, "2")  # wrong
    fetch.si()  # wrong
    double.si("1")  # wrong
    add.dealy(1, 2)  # wrong
    mail.enqeue(1, "hi")  # wrong
    fetch.dealy("u")  # wrong
    report.pgaes.bit_length()  # wrong
    double.dealy(1)  # wrong
    charge.dealy(1, 2)  # wrong to the plugin
    charge.refund("1")  # wrong to the plugin
    add.apply_async((1, 2), countdwon=3)  # wrong to the plugin
    add.apply_async((1, 2), delay=3)  # wrong to the plugin
    charge.apply_async((1, 2), qeue="q")  # wrong to the plugin
    deferred.apply_async((1,), countdwon=3)  # wrong to the plugin
    add.apply_async_on_commit((1, "2"))  # wrong to the plugin
    double.apply_async((1,), coutdown=3)  # wrong to the plugin
    double.apply_async(("1",))  # wrong to the plugin
    size.s("text")  # wrong to the plugin
