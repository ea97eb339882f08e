from django.apps import AppConfig

from shim.contrib.django_outbox import calls, table
from shim.contrib.outbox import registry
from shim.interop import on_commit


class OutboxConfig(AppConfig):
    name = "shim.contrib.django_outbox"
    label = "shim_outbox"
    verbose_name = "Outbox"

    def ready(self) -> None:
        registry.register(table.in_every_database)
        on_commit.divert_to(calls.send_on_commit)
