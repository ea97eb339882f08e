"""The worker."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shim.compat.worker.worker import WorkController

__all__ = ("WorkController",)

if not TYPE_CHECKING:  # Producers import this package's other modules, and need no pool.

    def __getattr__(name: str) -> Any:
        if name != "WorkController":
            raise AttributeError(name)
        from shim.compat.worker.worker import WorkController

        return WorkController
