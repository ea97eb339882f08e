"""Task attributes set from `task_annotations`."""

from collections.abc import Iterator
from typing import Any

from shim.compat.utils.functional import firstmethod, mlazy
from shim.compat.utils.imports import instantiate


class MapAnnotation(dict[str, Any]):
    """Attributes by task name; "*" stands for every task."""

    def annotate(self, task: Any) -> dict[str, Any] | None:
        return dict(self[task.name]) if task.name in self else None

    def annotate_any(self) -> dict[str, Any] | None:
        return dict(self["*"]) if "*" in self else None


def _annotator(annotation: Any) -> Any:
    if isinstance(annotation, dict):
        return MapAnnotation(annotation)
    return mlazy(instantiate, annotation) if isinstance(annotation, str) else annotation


def prepare(annotations: Any) -> list[Any]:
    """The annotators that a `task_annotations` value stands for."""
    if annotations is None:
        return []
    listed = annotations if isinstance(annotations, list | tuple) else [annotations]
    return [_annotator(annotation) for annotation in listed]


def resolve_all(anno: list[Any], task: Any) -> Iterator[dict[str, Any]]:
    """The attributes to set, in order: the task's own, then those for every task."""
    return filter(None, (firstmethod("annotate")(anno, task), firstmethod("annotate_any")(anno)))
