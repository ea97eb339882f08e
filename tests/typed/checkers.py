"""Runs mypy and pyright on the samples beside it. `python -m tests.typed.checkers` prints the counts.

The samples are never run. A line that ends in `# wrong` must be rejected by every checker, and one ending in
`# wrong to the plugin` by mypy with the plugin. No other line may be. Each statement in a function named
`correct` counts as a right call.
"""

import ast
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.processes import ROOT

HERE = Path(__file__).parent
SAMPLES = [HERE / f"{name}.py" for name in ("both_apis", "celery_api", "native_api", "packed_arguments")]
PLUGIN = "mypy with the plugin"


def marked(mark):
    lines = ((path.name, *line) for path in SAMPLES for line in enumerate(path.read_text().splitlines(), 1))
    return {(name, number) for name, number, text in lines if re.search(f"  # {mark}(  #|$)", text)}


def right_calls():
    nodes = ((path.name, node) for path in SAMPLES for node in ast.parse(path.read_text()).body)
    return {
        (name, call.lineno)
        for name, node in nodes
        if getattr(node, "name", "") == "correct"
        for call in node.body
    }


def _run(*args):
    run = subprocess.run([sys.executable, "-m", *args, *SAMPLES], cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 1, run.stdout + run.stderr  # That is how each says that it has found errors.
    return run.stdout


def _mypy(folder, plugin=""):
    config, cache = folder / "mypy.ini", ROOT / ".mypy_cache" / ("plugin" if plugin else "plain")
    config.write_text(f"[mypy]\nstrict = True\nfollow_imports = silent\nplugins = {plugin}\n")
    errors = re.findall(
        r"^(.*?):(\d+): error: (.*)", _run("mypy", "--config-file", config, "--cache-dir", cache), re.M
    )
    return {(Path(path).name, int(line)): message for path, line, message in errors}


def _pyright(folder):
    """`--outputjson` also keeps pyright's launcher from asking PyPI for a newer release."""
    config = folder / "pyrightconfig.json"
    config.write_text(json.dumps({"typeCheckingMode": "standard", "extraPaths": [str(ROOT)]}))
    report = json.loads(_run("pyright", "--outputjson", "--project", config, "--pythonpath", sys.executable))
    return {
        (Path(each["file"]).name, each["range"]["start"]["line"] + 1): each["message"]
        for each in report["generalDiagnostics"]
        if each["severity"] == "error"
    }


CHECKERS = {"pyright": _pyright, "mypy": _mypy, PLUGIN: lambda folder: _mypy(folder, "shim.compat.mypy")}


def rejected_by(checker):
    """The file and number of each line with an error, and its message."""
    with tempfile.TemporaryDirectory() as folder:
        return CHECKERS[checker](Path(folder))


if __name__ == "__main__":
    plain, packed, right = marked("wrong"), marked("wrong to the plugin"), right_calls()
    print("| Checker | Wrong calls rejected | Wrong calls that need the plugin | Right calls accepted |")
    for name in CHECKERS:
        found = rejected_by(name).keys()
        counts = ((plain & found, plain), (packed & found, packed), (right - found, right))
        print(f"| {name} |", *(f"{len(part)} of {len(whole)} |" for part, whole in counts))
