"""The calls that only the mypy plugin can check. checkers.py says how it is read."""

from typing import Any, TypeVar, assert_type

from shim.compat import Celery, Task, chain, chord, group, shared_task
from shim.compat.result import AsyncResult

app = Celery()
T = TypeVar("T")


@app.task
def add(x: int, y: int) -> int:
    return x + y


@app.task(bind=True, max_retries=2)
def mail(self: Task, user: int, subject: str, *, urgent: bool = False) -> None: ...


@shared_task
async def tag(items: list[str], *more: float, **labels: bytes) -> str:
    return ""


@app.task
def echo(value: T) -> T:
    return value


@app.task(pydantic=True)
def unchecked(model: complex) -> None: ...


class Typed(Task[[int], str]): ...


class Injecting(Task[[int], str]):
    def s(self, /, *args: Any, **kwargs: Any) -> Any: ...


class Unrelated:
    def s(self, text: str) -> None: ...


def correct(pair: tuple[int, int], mixed: list[object], options: dict[str, Any], key: str) -> None:
    assert_type(add.apply_async((1, 2)), AsyncResult[int])
    assert_type(add.apply_async((1, 2)).get(), int)
    add.apply_async([1, 2], countdown=3)
    add.apply_async((1,), {"y": 2})
    add.apply_async(None, {"x": 1, "y": 2})
    add.apply_async(kwargs=dict(x=1, y=2), queue="q")  # noqa: C408
    add.apply_async(pair)
    add.apply_async(mixed, {"y": 2})
    add.apply_async((1, *mixed))
    add.apply_async((1,), options)
    add.apply_async((1,), {**options})
    add.apply_async((1,), {key: 2})
    add.apply_async(**options)
    add.apply_async((1,), **options)
    add.apply((1, 2))
    mail.apply_async((1, "hi"), {"urgent": True})
    tag.apply_async(([], 1, 2.5), {"colour": b"red"})
    echo.apply_async(("any",))
    unchecked.apply_async(({"real": 1},))

    add.s()
    add.s(1)
    add.s(y=1)
    add.s(*mixed)
    add.s(1, **options)
    mail.s("the user comes from the step before")
    mail.s(1)
    mail.s(urgent=True)
    mail.signature(("hi",), countdown=1)
    tag.s(1.5, 2.5)
    tag.s([])
    add.si(1, 2)
    add.si(1, y=2)
    add.si(*pair)
    add.si(1, **options)
    chain(add.s(1, 2), mail.s("hi"))
    chord(group(add.s(i, i) for i in range(3)), echo.s())
    Typed().si(1)
    Injecting().s("own", "rules")
    Unrelated().s("text")


def wrong(mixed: list[object], options: dict[str, Any]) -> None:
    add.apply_async((1, "2"))  # wrong to the plugin
    add.apply_async([1])  # wrong to the plugin
    add.apply_async()  # wrong to the plugin
    add.apply_async((1, 2, 3))  # wrong to the plugin
    add.apply_async((1, 2), {"z": 3})  # wrong to the plugin
    add.apply_async((1, 2), {"y": 3})  # wrong to the plugin
    add.apply_async(args=(1,), kwargs={"y": None})  # wrong to the plugin
    add.apply_async((1,), dict(y="2"))  # wrong to the plugin  # noqa: C408
    add.apply_async(("1", *mixed))  # wrong to the plugin
    add.apply_async(mixed, {"why": 2})  # wrong to the plugin
    add.apply_async((1,), {}, **options)  # wrong to the plugin
    add.apply(("1", 2))  # wrong to the plugin
    mail.apply_async((1, "hi"), {"urgnet": True})  # wrong to the plugin
    mail.apply_async((1, "hi", True))  # wrong to the plugin
    tag.apply_async(([1],))  # wrong to the plugin
    tag.apply_async(([],), {"colour": "red"})  # wrong to the plugin

    add.s("1")  # wrong to the plugin
    add.s(1, 2, 3)  # wrong to the plugin
    add.s(z=1)  # wrong to the plugin
    mail.s(b"neither")  # wrong to the plugin
    mail.s(urgent="yes")  # wrong to the plugin
    mail.signature((1, 2))  # wrong to the plugin
    add.si(1)  # wrong
    mail.si("hi", "there")  # wrong
    Typed().si("1")  # wrong
    chain(add.s(1, 2), add.s("3"))  # wrong to the plugin
