import re
from pathlib import Path

from tests.support.mypy import check_types


def test_mypy_accepts_correct_calls_and_rejects_wrong_ones():
    sample = Path(__file__).with_name("typed_calls.py")
    expected = {
        (number, found[1])
        for number, line in enumerate(sample.read_text().splitlines(), 1)
        if (found := re.search(r"# rejected: (\S+)", line))
    }
    output = check_types(sample).stdout
    errors = {(int(line), code) for line, code in re.findall(r":(\d+): error: .*\[([\w-]+)\]$", output, re.M)}
    assert errors == expected, output
