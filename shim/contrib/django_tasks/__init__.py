"""A backend for Django's tasks framework. Each Django task runs as a native task of the same dotted path."""

from shim.contrib.django_tasks.backend import ShimBackend

__all__ = ("ShimBackend",)
