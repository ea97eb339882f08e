"""Sentences on what a search could not read, so that nobody takes "no match" for "never sent"."""

from shim.contrib.monitor.labels import counted, timestamp
from shim.core.interface.queue import App, dead_letters, history


def of_history(app: App, state: str, since: float) -> list[str]:
    start = app.store.run(history.whole_since(history.feeds_of(state)))
    if start <= max(since, 0):
        return []
    return [f"The history has been trimmed: attempts that ended before {timestamp(start)} may be missing."]


def of_letters(app: App) -> list[str]:
    trimmed = app.store.run(dead_letters.totals()).trimmed
    return [f"Trimmed, and so not searched: {counted(trimmed, 'dead letter')}."] if trimmed else []


def of_arguments(jobs: int) -> list[str]:
    if not jobs:
        return []
    whose = counted(jobs, "job")
    return [f"The arguments of {whose} were not searched in full: too long to keep, hidden or pickled."]
