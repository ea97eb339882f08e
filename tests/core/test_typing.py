import re
import subprocess
import sys
from pathlib import Path

from tests.support.processes import ROOT


def test_mypy_accepts_correct_calls_and_rejects_wrong_ones(tmp_path):
    sample = Path(__file__).with_name("typed_calls.py")
    expected = {
        (number, found[1])
        for number, line in enumerate(sample.read_text().splitlines(), 1)
        if (found := re.search(r"# rejected: (\S+)", line))
    }
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--strict",
        "--follow-imports=silent",
        f"--cache-dir={tmp_path}",
        sample,
    ]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    errors = {(int(line), code) for line, code in re.findall(r":(\d+): error: .*\[([\w-]+)\]$", output, re.M)}
    assert errors == expected, output
