"""Read by mypy, never run. A line that must be rejected says so with the error's code."""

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


async def accepted() -> None:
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


async def rejected() -> None:
    await charge.enqueue("1", 9.99)  # rejected: arg-type
    await charge.enqueue(1)  # rejected: call-arg
    await charge.enqueue(1, 2, nots="")  # rejected: call-arg
    await charge.options(delay=5).enqueue(1, "2")  # rejected: arg-type
    await charge.options(delay=5).enqueue(1)  # rejected: call-arg
    charge.options(dealy=5)  # rejected: call-arg
    charge.options(delay="5")  # rejected: arg-type
    length.enqueue_sync(1)  # rejected: arg-type
    length.call()  # rejected: call-arg
    length.call("a").then(length)  # rejected: arg-type
    length.call("a").then(charge)  # rejected: call-arg
    length.call("a").then(charge, "2")  # rejected: arg-type
    gather([charge.call(1, 2)]).then(total)  # rejected: arg-type
    _: int = await (await charge.enqueue(1, 2)).result()  # rejected: assignment
