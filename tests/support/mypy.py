import fcntl
import subprocess
import sys

from tests.support.processes import ROOT


def check_types(sample):
    """Run strict mypy on one file. Runners take turns, so that the later ones find its cache warm."""
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", sample]
    with open(__file__) as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
