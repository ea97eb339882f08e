"""What a worker uses of an app and its parts, beyond what `shim.interop.protocols` has."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from shim.interop.protocols import CeleryApp, EventSender, WorkerRequest

if TYPE_CHECKING:
    from kombu import Connection, Queue
    from kombu.clocks import LamportClock


class Loader(Protocol):
    @property
    def task_modules(self) -> set[str]: ...

    def import_from_cwd(self, module: str, /) -> object: ...

    def init_worker_process(self) -> object: ...

    def shutdown_worker(self) -> object: ...


class Logging(Protocol):
    already_setup: bool


class WorkerApp(CeleryApp, Protocol):
    @property
    def loader(self) -> Loader: ...

    @property
    def log(self) -> Logging: ...

    def set_current(self) -> object: ...

    def set_default(self) -> object: ...

    def bugreport(self) -> str: ...

    def connection_for_read(self) -> "Connection": ...


class QueueSelection(Protocol):
    """`app.amqp.queues`."""

    @property
    def consume_from(self) -> Mapping[str, "Queue"]: ...

    @property
    def aliases(self) -> Mapping[str, "Queue"]: ...

    def __iter__(self) -> Iterator[str]: ...

    def __getitem__(self, name: str, /) -> "Queue": ...

    def get(self, name: str, /) -> "Queue | None": ...

    def select(self, include: Sequence[str], /) -> object: ...

    def select_add(self, queue: "Queue | str", /, **options: Any) -> object: ...

    def deselect(self, exclude: Sequence[str], /) -> object: ...

    def new_missing(self, name: str, /) -> "Queue": ...

    def format(self) -> str: ...


class Dispatcher(EventSender, Protocol):
    @property
    def clock(self) -> "LamportClock": ...


class Step(Protocol):
    """A bootstep that starts and stops. Its other methods, such as `shutdown`, are optional."""

    @property
    def alias(self) -> str: ...

    def start(self, parent: Any, /) -> object: ...

    def info(self, parent: Any, /) -> Mapping[str, object] | None: ...


class Blueprint(Protocol):
    state: int | None


class Scaler(Protocol):
    """An `Autoscaler`."""

    def maybe_scale(self) -> object: ...

    def update(self, max: int | None, min: int | None, /) -> tuple[int, int]: ...

    def info(self) -> Mapping[str, int]: ...


class InspectedRequest(WorkerRequest, Protocol):
    """A `Request` that the main process made, to describe a call."""

    time_start: float | None
    worker_pid: int | None
    acknowledged: bool

    @property
    def type(self) -> str: ...

    @property
    def app(self) -> CeleryApp: ...

    def info(self, safe: bool = ...) -> dict[str, Any]: ...
