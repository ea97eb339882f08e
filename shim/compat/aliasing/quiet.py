"""Most add-ons fail to import without Celery or the alias. Sentry just turns its integration off."""

import logging
import sys

logger = logging.getLogger("celery.apps.worker")


def warn_if_sentry_is_blind() -> None:
    sentry = sys.modules.get("sentry_sdk")
    if not sentry or "sentry_sdk.integrations.celery" in sys.modules or not hasattr(sentry, "get_client"):
        return
    client = sentry.get_client()
    if client.is_active() and client.options["auto_enabling_integrations"]:
        logger.warning(
            "Sentry found no `celery` to attach to, so it will not report failed tasks. "
            "Call shim.compat.alias() before sentry_sdk.init(), or start the worker with `shim exec`."
        )
