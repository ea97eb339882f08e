"""Suggests an order in which to move the modules."""

from typing import NamedTuple

from shim.migrate.findings import Module, Status


class Step(NamedTuple):
    module: Module
    reason: str


def suggest(modules: list[Module]) -> list[Step]:
    """The app first, since the bridge starts there. Then what is ready, each after the modules it imports."""
    waiting = [module for module in modules if _has_yet_to_move(module)]
    depth = _depths(waiting)
    waiting.sort(
        key=lambda module: (
            not module.creates_app or is_test(module),
            is_test(module),
            module.status.rank,
            depth[module.name],
            len(module.tasks),
            module.name,
        )
    )
    return [Step(module, _reason(module)) for module in waiting]


def _has_yet_to_move(module: Module) -> bool:
    return module.imports_celery or (bool(module.tasks) and not module.imports_compat)


def is_test(module: Module) -> bool:
    return any(
        part in ("test", "tests", "conftest") or part.startswith("test_") for part in module.name.split(".")
    )


def _depths(modules: list[Module]) -> dict[str, int]:
    """How long a chain of imports hangs from each module. Those in a cycle share the last place."""
    names = {module.name for module in modules}
    needs = {
        module.name: ({*module.imports, *(path.rpartition(".")[0] for path in module.imports)} & names)
        - {module.name}
        for module in modules
    }
    depths: dict[str, int] = {}
    depth = 0
    while needs:
        free = [name for name, needed in needs.items() if depths.keys() >= needed] or list(needs)
        for name in free:
            depths[name] = depth
            del needs[name]
        depth += 1
    return depths


def _reason(module: Module) -> str:
    if module.creates_app and not is_test(module):
        action = "swap first: it creates the app"
    elif module.imports_celery:
        action = "swap"
    else:
        action = "nothing to swap: with the bridge, `shim route` moves its tasks"
    return action if module.status is Status.READY else f"{action} ({module.status})"
