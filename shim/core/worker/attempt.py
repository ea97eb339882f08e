"""One claim of one job, and what its runner may ask of the worker around it."""

import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from shim.core.api.context import TaskContext
from shim.core.model import outcome
from shim.core.model.delivery import Delivery
from shim.core.model.effects import Effect, SaveEnding, SaveState
from shim.core.model.masking import mask
from shim.core.model.outcome import Outcome
from shim.core.model.retention import Retention
from shim.core.ops import claims, queries
from shim.core.redis.reconnect import arun_patiently, run_patiently
from shim.core.redis.store import Steps
from shim.core.worker import progress_writer

if TYPE_CHECKING:
    from shim.core.api.app import App
    from shim.core.ops.history import Run

T = TypeVar("T")

UNKNOWN_TASK_PATIENCE = 15 * 60.0


class Interrupted(BaseException):
    """Unwinds a task that must stop at once. Runners let it pass."""


class HandedBack(Interrupted):
    """Unwinds a job that another attempt will continue. Its slot lives on."""


class Fenced(HandedBack):
    """The job tried to save, and is no longer this attempt's."""


def raise_if_handed_back(group: BaseExceptionGroup[BaseException]) -> None:
    """A task group wraps what its tasks raise. If any of them really failed, the job fails."""
    found, others = group.split(HandedBack)
    if found and not others:
        raise (Fenced if found.subgroup(Fenced) else HandedBack) from None


class Crashed(BaseException):
    """The process that `isolated` chose died under the job."""


class TimedOut(Exception):
    """The host stopped a body at its timeout, and it has ended."""


class Runner(Protocol):
    """Runs the jobs of one kind. It never suspends but through `attempt.host`."""

    async def run(self, attempt: "Attempt") -> Outcome | None:
        """None says that the job is no longer this consumer's: it was fenced."""


class Host(Protocol):
    """Where an attempt runs: on an event loop among many, or alone in a slot, where nothing suspends."""

    app: "App"
    resources: Any

    def is_cancelled(self) -> bool:
        """Whether the worker itself was cancelled, and its jobs with it."""

    def is_stopping(self) -> bool:
        """Whether the worker is shutting down."""

    def note_save(self) -> None:
        """The running job is about to save. Whoever settles it must know, even if this process dies."""

    async def call(self, function: Callable[..., Any], /, *args: Any) -> Any:
        """Run a function, sync or async, in the attempt's context."""

    async def run_body(self, attempt: "Attempt", body: Callable[[], Any], is_async: bool) -> Any:
        """Like `call`, but it can be aborted, and an async body is held to `attempt.timeout`."""

    async def isolated(self, attempt: "Attempt", work: Callable[..., Awaitable[T]], /, *args: Any) -> T:
        """Run `work(attempt, *args)` in a process that is killed at `attempt.timeout`. All must pickle."""

    async def ask(self, steps: Callable[[], Steps[T]]) -> T:
        """Run an operation on the store, waiting out any outage."""

    def wait(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """From sync code inside `call`: run a coroutine to its end."""

    def hard_limit(self, seconds: float | None) -> AbstractContextManager[None]:
        """From sync code inside `call`: past the limit the job is killed, and comes back as timed out."""

    def soft_limit(
        self, seconds: float | None, error: Callable[[], BaseException]
    ) -> AbstractContextManager[None]:
        """From sync code inside `call`: past the limit, `error()` is raised inside the block."""

    def limits_paused(self) -> AbstractContextManager[None]:
        """From sync code inside `call`: the time that the block takes counts towards neither limit."""

    def restart_timeout(self, attempt: "Attempt") -> None: ...


class Attempt(TaskContext):
    timeout: float | None = None
    """Seconds without progress after which the body is stopped."""
    retries = 0
    latest: tuple[float, str | None, Any, int] | None = None
    """The newest progress, which the reporter sends."""
    reporting = False
    must_line_up = False
    """The claim holds no permits, so a runner that would start the body returns `line_up` instead."""
    only_finalizes = False
    """This claim runs no body. It only ends the job."""
    earlier_runs: "Sequence[Run]" = ()
    disowned = False
    """Redis has lost the claim, so the outcome no longer counts."""
    trace = ""
    """The traceback of a failed attempt, for the history."""
    summary: tuple[str, ...] | None = None
    """What the history keeps of the call, in place of a native payload's start."""
    find_hidden: Callable[[], frozenset[str] | None] | None = None
    """Gives `hidden`, which most attempts never need."""
    retention = Retention()
    has_verdict = False
    """Whether the task's own code ended the job. If not, its dead letter is never trimmed."""
    keep_result = 0.0
    """How long the result of its failure is kept, and so what its sender hid."""
    stop: Callable[[], object] | None = None
    """Set by the host while the body can be interrupted."""
    may_have_saved = False
    """Whether Redis may hold a saved state, which the job's end must then remove."""
    has_ended = False

    def __init__(self, host: Host, delivery: Delivery, consumer: str, turn: int, claimed_at: float) -> None:
        super().__init__(delivery.id, delivery.name, delivery.attempt_number, delivery.queue)
        self.host = host
        self.delivery = delivery
        self.consumer = consumer
        self.turn = turn
        self.claimed_at = claimed_at
        self.active_at = self.started
        self.resources = host.resources

    @cached_property
    def hidden(self) -> frozenset[str] | None:
        """The values that the call's sender hid, or None if it hid nothing."""
        return self.find_hidden() if self.find_hidden else None

    def mask(self, text: str) -> str:
        return text and mask(text, self.hidden or ())

    def now(self) -> float:
        """Redis's time."""
        return self.claimed_at + time.monotonic() - self.started

    def report(self, percent: float, message: str | None, data: Any = None) -> None:
        self.active_at = time.monotonic()
        # Serials follow Redis's clock, so that they also rise from one attempt to the next.
        self.latest = (percent, message, data, int((self.claimed_at + self.active_at - self.started) * 1e6))
        if self.timeout:
            self.host.restart_timeout(self)
        if not self.reporting:
            progress_writer.follow(self)

    @property
    def stopping(self) -> bool:
        return self.host.is_stopping()

    def checkpoint(self) -> None:
        super().checkpoint()
        if self.packed_state is not None and self.stopping:
            raise HandedBack

    def save(self, state: object) -> None:
        packed = self._pack(state)
        run_patiently(self.host.app.store, lambda: self._save(packed))

    async def asave(self, state: object) -> None:
        packed = self._pack(state)
        await arun_patiently(self.host.app.store, lambda: self._save(packed))

    def _save(self, packed: bytes) -> Steps[None]:
        # The flag is set first, so either the job's end sees it or this sees the end.
        self.may_have_saved = True
        if self.has_ended:
            raise Fenced
        self.host.note_save()
        if not (yield from self.apply([SaveState(self.delivery.key, packed)])):
            raise Fenced
        self.packed_state = packed

    async def load_saved(self) -> None:
        """Only a delivery that has run before, or was sent with a state, is worth the question."""
        self.packed_state = await self.host.ask(lambda: claims.saved_state(self.delivery.key))
        self.may_have_saved = self.packed_state is not None

    def wait_for_its_task(self) -> Outcome | None:
        """For a name that this worker lacks: leave it to a newer one. None once that is hopeless."""
        waited = self.claimed_at - (self.delivery.deferred_since or self.claimed_at)
        return None if waited >= UNKNOWN_TASK_PATIENCE else outcome.defer(min(max(waited / 2, 0.5), 10.0))

    @property
    def claim(self) -> claims.Claim:
        return claims.Claim(self.consumer, self.delivery.key, self.turn)

    async def inputs(self, barrier: str) -> dict[str, bytes]:
        """What the earlier steps have left at the barrier, by position."""
        return await self.host.ask(lambda: queries.barrier_values(barrier))

    def apply(self, effects: Sequence[Effect]) -> Steps[bool]:
        """Apply effects now, unless the job has been taken from this consumer."""
        return claims.apply(self.claim, self.claimed_at, [effect.encode() for effect in effects])

    def save_ending(self, ending: bytes, effects: Sequence[Effect] = ()) -> bool:
        """From sync code: save how the job ended, before storing that outside. False if it was fenced.

        If this worker is then lost, the job comes back with the fate `recorded`. `effects` apply at once,
        and must be safe to repeat.
        """
        saved = SaveEnding(self.delivery.key, ending)
        return run_patiently(self.host.app.store, lambda: self.apply([saved, *effects]))

    def saved_ending(self) -> bytes | None:
        """From sync code: what `save_ending` saved."""
        return run_patiently(self.host.app.store, lambda: claims.saved_ending(self.delivery.key))
