"""`--strict` reports an ignore comment that is not needed, so one run checks both directions."""

import subprocess
import sys

from tests.support.processes import ROOT


def test_mypy_accepts_correct_calls_and_rejects_wrong_ones():
    argv = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "tests/tasks/typed_calls.py"]
    checked = subprocess.run(argv, cwd=ROOT, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr
