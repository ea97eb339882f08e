import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]


def forget_settings():
    """A developer's own settings must not send the tests to their broker, or change a default under test."""
    for name in list(os.environ):
        if name.startswith(("CELERY_", "SHIM_")) and not name.startswith("SHIM_TEST_"):
            del os.environ[name]


def keepers_of(pid):
    """The keepers of a worker and of its children. A keeper's last argument is its worker's pid."""
    try:
        workers = {str(each.pid) for each in (psutil.Process(pid), *psutil.Process(pid).children(True))}
    except psutil.NoSuchProcess:
        return []
    return [
        each
        for each in psutil.process_iter(["cmdline"])
        if (words := each.info["cmdline"] or [])[1:3] == ["-I", "-S"]
        and words[3].endswith("keeper/__main__.py")
        and words[-1] in workers
    ]


class Process:
    """`python ARGS...` in a process group of its own, with its output kept. It can import `tests`."""

    def __init__(self, *args, cwd=None, env=None):
        env = {**os.environ, "PYTHONUNBUFFERED": "1", **(env or {})}
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [env.get("PYTHONPATH"), str(ROOT)]))
        self._log = tempfile.NamedTemporaryFile(suffix=".log")  # noqa: SIM115
        self.popen = subprocess.Popen(
            [sys.executable, *map(str, args)],
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        self.pid = self.popen.pid

    def output(self):
        return Path(self._log.name).read_text(errors="replace")

    def wait_for(self, text, count=1, timeout=60):
        def seen():
            return self.output().count(text) >= count

        wait_until(lambda: seen() or self.popen.poll() is not None, timeout, self.output)
        assert seen(), self.output()
        return self

    def wait(self, timeout=60):
        wait_until(lambda: self.popen.poll() is not None, timeout, self.output)
        return self.popen.returncode

    def signal(self, number):
        self.popen.send_signal(number)

    def signal_group(self, number):
        os.killpg(self.pid, number)

    def kill(self):
        """SIGKILL the process, its children and its keeper, as the loss of a machine would."""
        if self.popen.poll() is None:
            self.signal_group(signal.SIGSTOP)
            for keeper in keepers_of(self.pid):
                with contextlib.suppress(psutil.NoSuchProcess):
                    keeper.kill()
        with contextlib.suppress(ProcessLookupError):
            self.signal_group(signal.SIGKILL)
        self.popen.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        print(self.output())
        self._log.close()
