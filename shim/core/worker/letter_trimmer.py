"""A worker's duty to the dead letters: trim those that are past their bounds, and log what went."""

import time
from typing import TYPE_CHECKING

from shim.core.logs import log
from shim.core.ops import dead_letters
from shim.core.ops.dead_letters import Mark, Trimmed

if TYPE_CHECKING:
    from shim.core.api.app import App

INTERVAL = 5.0
_SOON = 0.01
_CAUSES = {"age": "past their age", "size": "to stay within their size limit"}


class LetterTrimmer:
    def __init__(self, app: "App") -> None:
        self._app = app
        self._life = app.retention.letters
        self._mark = Mark()
        self._unlogged = Trimmed()
        self._log_at = 0.0

    def step(self) -> float:
        """Do one batch. Returns the seconds until the next."""
        run = self._app.store.run
        state, is_behind = run(dead_letters.state()), False
        if state.unclassified:
            following = run(dead_letters.classify(self._mark, self._life))
            self._mark, is_behind = following or Mark(), following is not None
        if state.needs_trim:
            trimmed = run(dead_letters.trim())
            self._unlogged += trimmed
            is_behind |= bool(trimmed)
        # A flood of failures gives a line every few seconds, and not one for each batch.
        if self._unlogged and (not is_behind or time.monotonic() >= self._log_at):
            self._log()
        return _SOON if is_behind else INTERVAL

    def finish(self) -> None:
        """A worker that leaves may be the last, so it logs what its own failures pushed out."""
        self._log_at = 0.0
        self.step()

    def _log(self) -> None:
        for (cause, task), amount in self._unlogged.items():
            log.warning("Trimmed %d dead letters of %s, %s", amount, task or "no task", _CAUSES[cause])
        self._unlogged.clear()
        self._log_at = time.monotonic() + INTERVAL
