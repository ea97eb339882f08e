"""Choosing a call's queue and options from `task_routes`."""

import fnmatch
import re
from collections.abc import Iterable, Mapping
from typing import Any

from kombu.entity import Queue

from shim.compat.exceptions import QueueNotFound
from shim.compat.utils.collections import lpmerge
from shim.compat.utils.functional import maybe_evaluate, mlazy
from shim.compat.utils.imports import symbol_by_name

Route = dict[str, Any]

# A router of the application's own may index a task's options by these, set or not.
_ALWAYS_GIVEN = ("compression", "delivery_mode", "exchange", "priority", "routing_key", "serializer")


class MapRoute:
    """Routes by exact name, and failing that by the first glob or regular expression that matches."""

    def __init__(self, map: Mapping[Any, Any] | Iterable[tuple[Any, Any]]) -> None:
        self.map: dict[str, Any] = {}
        self.patterns: dict[re.Pattern[str], Any] = {}
        for key, route in dict(map).items():
            if isinstance(key, re.Pattern):
                self.patterns[key] = route
            elif "*" in key:
                self.patterns[re.compile(fnmatch.translate(key))] = route
            else:
                self.map[key] = route

    def __call__(self, name: str, *args: Any, **kwargs: Any) -> Route | None:
        route = self.map.get(name)
        if route is None:
            route = next((route for pattern, route in self.patterns.items() if pattern.match(name)), None)
        if route is None:
            return None
        return {"queue": route} if isinstance(route, str | Queue) else dict(route)


class Router:
    def __init__(
        self, routes: Any = None, queues: Any = None, create_missing: bool = False, app: Any = None
    ) -> None:
        self.app = app
        self.routes = () if routes is None else routes
        self.queues = {} if queues is None else queues
        self.create_missing = create_missing

    def route(
        self, options: Route, name: str, args: Any = (), kwargs: Any = None, task_type: Any = None
    ) -> Route:
        """The call's own options over those of its route, with `queue` as a `Queue`."""
        options = self.expand_destination(options)
        route = self.routes and self.lookup_route(name, args, kwargs or {}, options, task_type)
        if not route and "queue" in options:
            return options
        return lpmerge(self.expand_destination(route or self.app.conf.task_default_queue), options)

    def expand_destination(self, route: str | Mapping[str, Any]) -> Route:
        expanded: Route = {"queue": route} if isinstance(route, str) else dict(route)
        queue = expanded.pop("queue", None)
        if queue:
            try:
                expanded["queue"] = queue if isinstance(queue, Queue) else self.queues[queue]
            except KeyError:
                raise QueueNotFound(
                    f"The queue {queue!r} is not in task_queues. Add it, or set task_create_missing_queues."
                ) from None
        return expanded

    def lookup_route(
        self, name: str, args: Any = None, kwargs: Any = None, options: Any = None, task_type: Any = None
    ) -> Any:
        for router in self.routes:
            if (route := self.query_router(router, name, args, kwargs, options, task_type)) is not None:
                return route
        return None

    def query_router(
        self, router: Any, task: str, args: Any, kwargs: Any, options: Any, task_type: Any
    ) -> Any:
        router = maybe_evaluate(router)
        if hasattr(router, "route_for_task"):
            return router.route_for_task(task, args, kwargs)
        if task_type is not None and options is not None and not isinstance(router, MapRoute):
            options.update({name: None for name in _ALWAYS_GIVEN if name not in options})
        return router(task, args, kwargs, options, task=task_type)


def expand_router_string(router: str) -> Any:
    found = symbol_by_name(router)
    return found() if isinstance(found, type) and hasattr(found, "route_for_task") else found


def _router(route: Any) -> Any:
    if isinstance(route, Mapping | list | tuple):
        return MapRoute(route)
    return mlazy(expand_router_string, route) if isinstance(route, str) else route


def prepare(routes: Any) -> list[Any]:
    """The routers that a `task_routes` value stands for."""
    if routes is None:
        return []
    return [_router(route) for route in (routes if isinstance(routes, list | tuple) else [routes])]
