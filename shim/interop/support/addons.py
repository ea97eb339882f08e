"""Packages that attach to Celery, by their names on PyPI."""

from shim.interop.support.entry import Rows, moot, refused, works

_IMPORTS_CELERY = "It imports `celery` itself."
_ALIAS = (
    "Call `shim.compat.alias()` before it is set up, which `shim swap` arranges, or start the process with "
    "`shim exec`. shim's own commands need neither."
)

# These monitor much besides Celery, so a project keeps them.
AGENTS = ("ddtrace", "elastic-apm", "newrelic")

# tests/compat/addons runs each one that works.
ADDONS: Rows = {
    **works(
        """
        celery-once celery-redbeat django-celery-beat django-celery-results
        opentelemetry-instrumentation-celery
        """,
        _IMPORTS_CELERY,
        _ALIAS,
    ),
    **works("django-structlog", "Its Celery integration imports `celery` itself.", _ALIAS),
    **works(
        " ".join((*AGENTS, "sentry-sdk")),
        "It looks for `celery`, and reports no tasks if that is missing.",
        _ALIAS,
    ),
    **works(
        "pytest-celery",
        "pytest loads it first, and it imports `celery`. Its container fixtures start Celery's own workers.",
        "Run the tests with `shim exec -- pytest`.",
    ),
    **moot("celery-stubs celery-types", "`shim.compat` carries its own types."),
    **refused("flower", "Flower reads Celery's broker, where no jobs are.", "Use `shim dashboard`."),
    **refused(
        "celery-exporter celery-prometheus-exporter",
        "It reads Celery's broker, where no jobs are.",
        "Scrape `/metrics` of `shim dashboard`.",
    ),
    **refused(
        "celery-batches",
        "It buffers prefetched messages in a custom `Strategy`.",
        "Collect the items in a list of your own, and process it from a periodic task.",
    ),
    **refused(
        "celery-aio-pool celery-pool-asyncio",
        "It is a pool class for Celery's worker.",
        "Remove it, and use `-P asyncio`.",
    ),
}

# These are imported by a name that differs from the one on PyPI by more than `_` for `-`.
ADDON_MODULES = {
    "redbeat": "celery-redbeat",
    "django_structlog.celery": "django-structlog",
    "opentelemetry.instrumentation.celery": "opentelemetry-instrumentation-celery",
    "sentry_sdk.integrations.celery": "sentry-sdk",
}
