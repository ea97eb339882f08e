"""The native API. checkers.py says how it is read."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, assert_type

from shim import App, Call, Job, Task, current_task, gather

app = App("memory://")


@app.task(priority="high", retries=lambda: 3, timeout=timedelta(minutes=1), retry_on=OSError)
async def charge(user_id: int, amount: float, *, note: str = "") -> str:
    return note


@app.task
def length(text: str, extra: int = 0) -> int:
    return len(text) + extra


@app.task
async def total(numbers: Sequence[float]) -> float:
    return sum(numbers)


@app.cron("0 * * * *", tz="UTC")
def hourly() -> None: ...


async def correct() -> None:
    assert_type(await charge.enqueue(1, 9.99), Job[str])
    assert_type(await (await charge.options(delay=5).enqueue(user_id=1, amount=2, note="")).result(10), str)
    assert_type(length.enqueue_sync("a").result_sync(), int)
    assert_type(length("a"), int)
    assert_type(await charge(1, 2), str)
    assert_type(await hourly.enqueue(), Job[None])
    assert_type(charge.call(1, 2).then(length), Call[int])
    assert_type(charge.call(1, 2).then(length.options(priority="low"), extra=1).then(charge, 2.5), Call[str])
    assert_type(gather(length.call(text) for text in "ab"), Call[list[int]])
    assert_type(gather([length.call("a")]).then(total), Call[float])
    assert_type(await app.enqueue_many([length.call("a")]), list[Job[int]])
    assert_type(app.ref("anything"), Task[..., Any])
    assert_type(length.call("a").then(app.ref("anything"), 1), Call[Any])
    assert_type(app.job("id", length), Job[int])
    wider: Job[object] = await charge.enqueue(1, 2)
    if task := current_task():
        task.progress(50, wider.id)


async def wrong() -> None:
    await charge.enqueue("1", 9.99)  # wrong
    await charge.enqueue(1)  # wrong
    await charge.enqueue(1, 2, nots="")  # wrong
    await charge.options(delay=5).enqueue(1, "2")  # wrong
    await charge.options(delay=5).enqueue(1)  # wrong
    charge.options(dealy=5)  # wrong
    charge.options(delay="5")  # wrong
    length.enqueue_sync(1)  # wrong
    length.call()  # wrong
    length.call("a").then(length)  # wrong
    length.call("a").then(charge)  # wrong
    length.call("a").then(charge, "2")  # wrong
    gather([charge.call(1, 2)]).then(total)  # wrong
    _: int = await (await charge.enqueue(1, 2)).result()  # wrong
    length.delay("a")  # wrong
