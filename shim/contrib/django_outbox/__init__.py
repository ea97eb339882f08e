"""An outbox for Django. With this app installed, `delay_on_commit` and `django.tasks` go through it."""

from shim.contrib.django_outbox.calls import add

__all__ = ("add",)
