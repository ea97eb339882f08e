"""What tasks and signatures have in common, for `isinstance` checks."""

from abc import ABC, abstractmethod
from typing import Any


def _provides(candidate: type, names: str) -> Any:
    return all(hasattr(candidate, name) for name in names.split()) or NotImplemented


class CallableTask(ABC):
    """Anything that can be sent or applied."""

    @abstractmethod
    def apply_async(self, *args: Any, **kwargs: Any) -> Any: ...

    @classmethod
    def __subclasshook__(cls, candidate: type) -> Any:
        return _provides(candidate, "delay apply_async apply") if cls is CallableTask else NotImplemented


class CallableSignature(CallableTask):
    """Anything that also composes into workflows."""

    @classmethod
    def __subclasshook__(cls, candidate: type) -> Any:
        names = "clone freeze set link link_error __or__"
        return _provides(candidate, names) if cls is CallableSignature else NotImplemented
