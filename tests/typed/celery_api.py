"""Celery's API. checkers.py says how it is read."""

from typing import Any, assert_type

from pydantic import BaseModel

from shim import App
from shim.compat import Celery, Task, current_app, current_task, shared_task
from shim.compat import shared_tasks as misspelt  # wrong  # noqa: F401
from shim.compat.result import AsyncResult

app = Celery("typed")


class Base(Task):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return super().__call__(*args, **kwargs)

    def apply_async(self, *args: Any, **kwargs: Any) -> Any:
        return super().apply_async(*args, **kwargs)

    def on_failure(self, exc: Exception, task_id: str, args: Any, kwargs: Any, einfo: Any) -> None:
        print(self.name, self.request.retries)


class Order(BaseModel):
    count: int


@app.task
def add(x: int, y: int = 0, *, note: str = "") -> int:
    return x + y


@app.task(bind=True, base=Base, max_retries=5, once={"graceful": True})
def bound(self: Task, text: str) -> list[str]:
    if self.request.retries < 1:
        raise self.retry(countdown=1, exc=ValueError())
    self.update_state(state="PROGRESS", meta={"id": self.request.id, "tenant": self.request.tenant})
    return [text]


@shared_task(bind=True)
def bound_to_a_base(self: Base, count: int) -> None:
    pass


@shared_task(name="fetch", acks_late=True)
async def fetch(url: str) -> bytes:
    return b""


@shared_task
def vague(x: int) -> Any:
    return x


@app.task(pydantic=True)
def place(order: Order) -> Order:
    return order


async def correct() -> None:
    assert_type(add.delay(1, 2, note="n").get(), int)
    assert_type(add.delay(x=1), AsyncResult[int])
    assert_type(add(1), int)
    assert_type(add.apply_async((1, 2), countdown=3, MessageGroupId="g").get(), int)
    assert_type(add.apply(kwargs={"x": 1}).get(), int)
    assert_type(bound.delay("a").get(), list[str])
    assert_type(bound("a"), list[str])
    assert_type(fetch.delay("u").get(), bytes)
    assert_type(await fetch("u"), bytes)
    native: App = app.native
    bound_to_a_base.delay(count=1)
    vague.delay(1)
    place.delay({"count": 1})
    print(bound.once, add.name, app.send_task("by.name", [1], queue="q").id)
    any_task: Task = add
    wider: Task[[str], object] = bound
    print(any_task, wider, native)


def uses_the_parts(task: Task) -> str:
    request = task.request
    print(request.id.upper(), request.args[0], request.kwargs["x"], request.delivery_info["routing_key"])
    request.tenant = request.headers.get("tenant")
    print(app.backend.client, task.backend.get_key_for_task(request.id), app.conf.my_setting)
    print(current_app._get_current_object(), current_app.flask_app, current_task.request.id)
    print(app.current_task.name, app.tasks["add"].delay(1), app.control.inspect().ping())
    app.Task = Base
    assert_type(app.register_task(Base), Base)
    assert_type(app.register_task(Base()), Base)
    return request.id


def wrong() -> None:
    app.control.revok("id")  # wrong
    current_app.send_task(1)  # wrong
    current_task.request.id.uper()  # wrong
    add.delay("1")  # wrong
    add.delay()  # wrong
    add.delay(1, 2, 3)  # wrong
    add.delay(1, nite="n")  # wrong
    add("1")  # wrong
    bound.delay(1)  # wrong
    bound.delay(bound, "a")  # wrong
    bound_to_a_base.delay()  # wrong
    fetch.delay(1)  # wrong
    vague.delay("1")  # wrong
    add.delay(1).get().upper()  # wrong
