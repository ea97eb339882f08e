from django.apps import AppConfig

from shim.contrib.django_tasks.backend import ShimBackend
from shim.contrib.django_tasks.framework import task_backends


def shim_backends() -> dict[str, ShimBackend]:
    return {
        alias: backend for alias in task_backends if isinstance(backend := task_backends[alias], ShimBackend)
    }


class ShimTasksConfig(AppConfig):
    name = "shim.contrib.django_tasks"
    label = "shim"

    def ready(self) -> None:
        """The workers of a shared app learn here that it has Django's tasks too."""
        for backend in shim_backends().values():
            _ = backend.app
