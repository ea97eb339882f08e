import json
import textwrap
from pathlib import Path

import pytest

from shim.cli import scan as scan_command


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Call it with {path: content} to write files into the current folder, which starts empty."""
    monkeypatch.chdir(tmp_path)
    Path(".git").mkdir()

    def write(files):
        for name, content in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            data = content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode()
            Path(name).write_bytes(data)

    return write


@pytest.fixture
def scan(project, capsys):
    """Write the files, and give the report as JSON, with all its findings in one list as well."""

    def run(files):
        project(files)
        capsys.readouterr()
        scan_command.main(["--json"], None)
        report = json.loads(capsys.readouterr().out)
        report["findings"] = [
            found for file in report["modules"] + report["files"] for found in file["findings"]
        ]
        return report

    return run
