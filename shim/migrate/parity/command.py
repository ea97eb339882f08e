"""Runs the test command on one side, with the probe in each of its Python processes."""

import json
import os
import random
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Literal

from shim.core.errors import ConfigError
from shim.core.interface.queue import masking
from shim.launch import ALIAS_PATH
from shim.migrate.parity.probe.cases import Case
from shim.migrate.parity.progress import Progress
from shim.migrate.parity.results import Results

Side = Literal["celery", "shim"]
SIDES: dict[Side, str] = {"celery": "Celery", "shim": "shim"}

_PROBE_PATH = Path(__file__).with_name("search_path")
_MOST_RESTARTS = 20
_OUTPUT_KEPT = 20_000


class Command:
    def __init__(self, words: Sequence[str], timeout: float) -> None:
        self._timeout = timeout
        self._seed = random.randrange(1, 2**31)
        # Django would otherwise shuffle each run in its own way.
        self._words = [
            f"--shuffle={self._seed}" if word == "--shuffle" and not following.isdecimal() else word
            for word, following in zip(words, [*words[1:], ""], strict=True)
        ]

    def run(
        self, side: Side, label: str, only: list[Case] | None = None, watch_tasks: bool = False
    ) -> Results:
        """After a crash, it starts again with the tests that are left."""
        instructions = {
            "side": side,
            "seed": self._seed,
            "watch_tasks": watch_tasks,
            "only": only,
            "skip": [],
        }
        results = latest = self._run_once(side, label, instructions)
        for _ in range(_MOST_RESTARTS):
            # Django's parallel workers name their tests only as they reach them, so more may be left.
            may_have_more = latest.lost_a_test and (only is None or len(results.outcomes) < len(only))
            if not latest.outcomes or not (results.pending() or may_have_more):
                break
            instructions["skip"] = [results.cases[name] for name in results.outcomes if name in results.cases]
            latest = self._run_once(side, f"{label}, the tests that are left", instructions)
            results.extend(latest)
        return results

    def _run_once(self, side: Side, label: str, instructions: object) -> Results:
        results = Results()
        with tempfile.TemporaryDirectory(prefix="shim-parity-", ignore_cleanup_errors=True) as name:
            folder = Path(name)
            (folder / "instructions.json").write_text(json.dumps(instructions))
            with (
                open(folder / "journal", "w+b") as journal,
                open(folder / "output", "a+b") as output,
                Progress(label, results) as progress,
            ):
                process = self._start(side, folder, output)
                try:
                    self._follow(process, journal, results, progress)
                finally:
                    _end(process)
                results.exit_code = process.returncode
                output.seek(max(0, output.seek(0, os.SEEK_END) - _OUTPUT_KEPT))
                results.output = masking.mask(output.read().decode(errors="replace"))
        return results

    def _start(self, side: Side, folder: Path, output: BinaryIO) -> "subprocess.Popen[bytes]":
        try:
            return subprocess.Popen(
                self._words,
                env=self._environment(side, folder),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        except OSError as error:
            raise ConfigError(f"Cannot run {self._words[0]!r}: {error.strerror}.") from None

    def _environment(self, side: Side, folder: Path) -> dict[str, str]:
        modes = ("SHIM_BRIDGE", "SHIM_ALLOW_CELERY", "SHIM_PARITY_NESTED")
        given = {name: value for name, value in os.environ.items() if name not in modes}
        ours = [str(_PROBE_PATH), *([str(ALIAS_PATH)] if side == "shim" else [])]
        theirs = given["PYTHONPATH"].split(os.pathsep) if given.get("PYTHONPATH") else []
        theirs = [path for path in theirs if Path(path) not in (ALIAS_PATH, _PROBE_PATH)]
        plugins = [*filter(None, [given.get("PYTEST_PLUGINS")]), "shim_parity_probe.pytest_plugin"]
        cache = shlex.quote(f"cache_dir={folder / 'pytest'}")
        return {
            **given,
            "SHIM_PARITY": str(folder),
            "SHIM_ALIAS": "1" if side == "shim" else "0",
            "PYTHONPATH": os.pathsep.join([*ours, *theirs]),
            "PYTEST_PLUGINS": ",".join(plugins),
            # A set must have one order on both sides.
            "PYTHONHASHSEED": given.get("PYTHONHASHSEED", "").replace("random", "") or str(self._seed),
            "PYTHONUNBUFFERED": "1",
            # The rest keep the tools' own files out of the project.
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTEST_ADDOPTS": f"{given.get('PYTEST_ADDOPTS', '')} -o {cache}",
            "COVERAGE_FILE": str(folder / "coverage"),
            "HYPOTHESIS_STORAGE_DIRECTORY": str(folder / "hypothesis"),
        }

    def _follow(
        self, process: "subprocess.Popen[bytes]", journal: BinaryIO, results: Results, progress: Progress
    ) -> None:
        """Read the journal until the command ends, loses a process or stalls."""
        last_change, steps = time.monotonic(), 0
        while True:
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.2)
            # Django waits for ever for a worker that has died. Its last events are read before it is judged.
            gone = {pid for pid in results.running.values() if not _exists(pid)}
            _read(journal, results)
            progress.show()
            has_ended = process.returncode is not None
            if crashed := [name for name, pid in results.running.items() if has_ended or pid in gone]:
                return results.cut_short(crashed, "crashed")
            if has_ended:
                return None
            if results.steps != steps:
                last_change, steps = time.monotonic(), results.steps
            elif time.monotonic() - last_change > self._timeout:
                return results.cut_short(list(results.running), "timed out")


def _read(journal: BinaryIO, results: Results) -> None:
    while (line := journal.readline()).endswith(b"\n"):
        results.add(json.loads(line))
    journal.seek(-len(line), os.SEEK_CUR)


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True


def _end(process: "subprocess.Popen[bytes]") -> None:
    """The tests may clean up first. A worker that they left behind must not serve the other side's tasks."""
    try:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
