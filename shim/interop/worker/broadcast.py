"""The caller's end of `app.control`, for the workers that run on the core."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from typing import TYPE_CHECKING, Any, cast

from kombu.utils import json

from shim.core.interface.queue import BATCH, fleet, queries
from shim.interop import gateway, scopes
from shim.interop.messages import KIND
from shim.interop.worker.inspect_commands import describe
from shim.interop.worker.remote import nok

if TYPE_CHECKING:
    from shim.interop.protocols import CeleryApp
    from shim.interop.runner import CeleryRunner
    from shim.interop.worker.protocols import InspectedRequest

COMMAND = "celery"
"""The one command of the core's control channel that carries all of Celery's."""

Answer = dict[str, Any]
"""A worker's name, and what its command returned."""

_WITHOUT_A_TIMEOUT = 3600.0
_TIMER_PRIORITY = 6  # Celery shows this for every scheduled call.


@dataclass(frozen=True)
class Audience:
    """The workers that a command is meant for."""

    destination: Sequence[str] | None = None
    pattern: str | None = None
    matcher: str | None = None

    def __post_init__(self) -> None:
        if self.destination is not None and not isinstance(self.destination, list | tuple):
            raise ValueError(f"destination must be a list of names, such as [{self.destination!r}].")

    def includes(self, name: str) -> bool:
        if self.destination:
            return name in self.destination
        if self.pattern:
            from kombu.matcher import match

            return bool(match(name, self.pattern, self.matcher or "glob"))  # type: ignore[arg-type]
        return True


class WorkerCommand:
    """A remote command, addressed to those of its audience that are on the roster now."""

    def __init__(
        self, app: CeleryApp, name: str, arguments: Mapping[str, object], audience: Audience
    ) -> None:
        self._app, self._name, self._arguments = app, name, arguments
        self._members = {
            member.id: member
            for member in gateway.run(app, fleet.roster())
            if COMMAND in member.info["commands"]
            and scopes.hears(app.conf, member.info)
            and audience.includes(member.name)
        }

    @property
    def names(self) -> set[str]:
        return {member.name for member in self._members.values()}

    def _message(self) -> dict[str, str]:
        return {"method": self._name, "arguments": json.dumps(self._arguments)}

    def tell(self) -> None:
        if self._members:
            gateway.run(self._app, fleet.tell(COMMAND, self._message(), list(self._members)))

    def ask(
        self, timeout: float | None, limit: int | None, runner: Callable[[], CeleryRunner[Any]]
    ) -> list[Answer]:
        """It returns as soon as every worker has answered. Only `scheduled` needs the runner."""
        if not self._members:
            return []
        asking = fleet.ask(
            COMMAND, self._message(), list(self._members), timeout or _WITHOUT_A_TIMEOUT, limit
        )
        replies = gateway.run(self._app, asking)
        values = {each.worker: nok(each.error) if each.error else json.loads(each.value) for each in replies}
        if values and self._name in ("scheduled", "dump_schedule"):
            values |= self._scheduled(runner(), [self._members[worker] for worker in sorted(values)])
        return [{each.name: values[each.worker]} for each in replies]

    def _scheduled(
        self, runner: CeleryRunner[Any], members: Sequence[fleet.Member]
    ) -> dict[str, list[dict[str, object]]]:
        """No worker holds these jobs. Each is listed once, under the first member that serves its queue."""
        found: dict[str, list[dict[str, object]]] = defaultdict(list)
        for start in count(0, BATCH):
            if not (page := gateway.run(self._app, queries.scheduled(start))):
                break
            for delivery in page:
                member = next((each for each in members if delivery.queue in each.served), None)
                if delivery.kind == KIND and member:
                    request = cast("InspectedRequest", runner.read(delivery).request)
                    eta = request.eta or datetime.fromtimestamp(delivery.due, UTC)
                    shown = {**describe(request, bool(self._arguments.get("safe"))), "hostname": member.name}
                    found[member.id].append(
                        {"eta": eta.isoformat(), "priority": _TIMER_PRIORITY, "request": shown}
                    )
        return found
