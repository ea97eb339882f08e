"""`shim exec -- COMMAND...`: run a program with `celery` meaning shim.compat, in its subprocesses too."""

import argparse
import os
import signal
import sys

from shim.compat.aliasing import SEARCH_PATH
from shim.compat.mode import is_bridged


def main(argv: list[str], app_path: str | None) -> int:
    parser = argparse.ArgumentParser(
        prog="shim exec",
        usage="shim exec -- COMMAND [ARGUMENT ...]",
        description="Run a command. In each of its Python processes, `import celery` gives shim.compat.",
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, help="the program and its arguments")
    command = parser.parse_args(argv).command
    if command[:1] == ["--"]:
        del command[0]
    if not command:
        parser.error("name the command to run, as in: shim exec -- python manage.py runserver")
    if app_path:
        parser.error("-A belongs to the command, as in: shim exec -- shim -A proj worker")
    if command[0] == "celery":  # Celery, and so its script, may not be installed.
        command[:1] = [sys.executable, "-m", "celery"]

    env = dict(os.environ)
    if not is_bridged():  # Bridged mode runs on real Celery.
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(SEARCH_PATH), env.get("PYTHONPATH")]))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the command would inherit that.
    try:
        # The command takes this process's place, so signals and the exit code need no relay.
        os.execvpe(command[0], command, env)
    except OSError as error:
        print(f"shim exec: cannot run {command[0]!r}: {error.strerror}.", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126
