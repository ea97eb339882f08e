"""How long what a job leaves behind is kept."""

from typing import NamedTuple

from shim.core.durations import seconds
from shim.core.numbers import as_number

KEEP_LETTERS = 30 * 86400.0
KEEP_HISTORY = 7 * 86400.0

# The queue's own failures start so, and so do those of a result backend that is away.
_NO_VERDICT = (
    *("NotRegistered", "No worker", "WorkerLost", "The result backend", "Reject", "StepsLost", "Corrupt"),
    *("PayloadError", "DecodeError", "ContentDisallowed", "SerializerNotInstalled", "ConfigError"),
    *("BrokerError", "Backend", "ConnectionError", "OperationalError", "InterfaceError", "BusyLoadingError"),
    *("ReadOnlyError", "OutOfMemoryError", "MasterNotFoundError", "TimeoutError: Timeout "),
)


class Retention(NamedTuple):
    """In seconds."""

    letters: float = KEEP_LETTERS
    history: float = KEEP_HISTORY

    def changed(self, letters: object, history: object, prefix: str = "") -> "Retention":
        """Each is a duration as a user gave it, or None to leave it as it is."""
        return Retention(
            self.letters if letters is None else seconds(as_number(letters), f"{prefix}keep_letters"),
            self.history if history is None else seconds(as_number(history), f"{prefix}keep_history"),
        )


def suggests_verdict(reason: str) -> bool:
    """For a failure of which only the reason was stored. In doubt it says no, which keeps the job."""
    return not reason.startswith(_NO_VERDICT)
