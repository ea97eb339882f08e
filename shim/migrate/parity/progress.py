"""Shows on stderr how far a run has got: one changing line on a terminal, or a few lines in a log."""

import shutil
import sys
import time
from typing import Self

from shim.migrate.parity.results import FAILURES, Results

_LOG_INTERVAL = 15


class Progress:
    def __init__(self, label: str, results: Results) -> None:
        self._label, self._results = label, results
        self._is_terminal = sys.stderr.isatty()
        self._started = self._shown = time.monotonic()

    def __enter__(self) -> Self:
        self._print("starting")
        return self

    def __exit__(self, *_: object) -> None:
        self._print(self._state())
        if self._is_terminal:
            print(file=sys.stderr)

    def show(self) -> None:
        if self._is_terminal or time.monotonic() - self._shown >= _LOG_INTERVAL:
            running = next(iter(self._results.running), None)
            self._print(self._state() + (f", at {running!a}" if running else ""))

    def _state(self) -> str:
        outcomes = self._results.outcomes.values()
        failed = sum(outcome.word in FAILURES for outcome in outcomes)
        seconds = time.monotonic() - self._started
        return f"{len(outcomes):,} of {len(self._results.cases):,} tests, {failed:,} failed, {seconds:.0f} s"

    def _print(self, state: str) -> None:
        self._shown, line = time.monotonic(), f"{self._label}: {state}"
        if self._is_terminal:
            print(
                f"\r{line[: shutil.get_terminal_size().columns - 1]}\x1b[K",
                end="",
                file=sys.stderr,
                flush=True,
            )
        else:
            print(line, file=sys.stderr, flush=True)
