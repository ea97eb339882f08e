import contextlib
import os
import pty
import subprocess
import sys

import pytest

from shim.cli.scan import main


@pytest.mark.parametrize(
    ("code", "plain", "strict"),
    [("", 0, 0), ("redis.llen('celery')", 0, 1), ("import celery.contrib.migrate", 1, 1)],
)
def test_the_exit_code_follows_the_worst_finding(project, code, plain, strict):
    project({"tasks.py": f"import celery\n{code}"})
    assert (main([], None), main(["--strict"], None), main(["--json"], None)) == (plain, strict, plain)


def test_a_missing_path_is_a_usage_error(project, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["nope"], None)
    assert "nope does not exist" in capsys.readouterr().err


def test_the_report_gives_file_line_cause_and_fix(project, capsys):
    project({"a.py": "import celery\nimport celery.contrib.migrate", "b.py": "from shim.compat import Task"})
    main([], None)
    text = capsys.readouterr().out
    assert "a.py:2: blocked: `celery.contrib.migrate` is refused." in text
    assert "Fix: Use `shim drain`." in text
    assert "2 modules: 1 ready, 0 needs attention, 1 blocked." in text
    assert "SHIM_BRIDGE=1" in text


def test_notes_are_shown_on_request(project, capsys):
    project({"settings.py": "CELERY_WORKER_PREFETCH_MULTIPLIER = 1"})
    main(["settings.py"], None)
    assert "prefetched" not in capsys.readouterr().out
    main(["settings.py", "-v"], None)
    assert "prefetched" in capsys.readouterr().out


def test_a_project_without_celery_says_so(project, capsys):
    project({"a.py": "print(1)"})
    assert main([], None) == 0
    assert capsys.readouterr().out == "Found no use of Celery in 1 file.\n"


def test_a_large_scan_shows_a_bar_only_on_a_terminal(project):
    project({f"m{n}.py": "import celery" for n in range(120)})
    command = [sys.executable, "-m", "shim", "scan"]
    piped = subprocess.run(command, capture_output=True, text=True, check=True)
    assert piped.stderr == ""
    assert "120 modules: 120 ready" in piped.stdout

    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=theirs), contextlib.suppress(OSError):
        os.close(theirs)
        while chunk := os.read(ours, 4096):
            shown += chunk
    os.close(ours)
    assert b"120/120" in shown
