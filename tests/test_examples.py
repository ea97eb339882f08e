"""The examples, and the code in the README and the native manual, run as written. Links lead somewhere."""

import ast
import asyncio
import importlib.util
import inspect
import os
import re
import shlex
import shutil
import signal
import sys
import tomllib
from collections import Counter

import psutil
import pytest

from tests.support.processes import ROOT
from tests.support.waiting import eventually

FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
RESULTS = """\
add      5
later    42
retry    index.html, after 2 retries
chain    13
chord    90
failure  ZeroDivisionError('division by zero')
"""


@pytest.mark.parametrize("engine", ["private redis-server", "embedded engine"])
def test_the_quickstart_runs_anywhere_and_leaves_nothing_behind(spawn, tmp_path, engine):
    folder = shutil.copytree(ROOT / "examples/quickstart", tmp_path / "quickstart")
    demo = spawn(folder / "demo.py", cwd=tmp_path, env={"PATH": ""} if engine == "embedded engine" else {})
    assert demo.wait(120) == 0
    assert engine in demo.output() and demo.output().endswith(RESULTS)
    assert not [pid for pid in psutil.pids() if group_of(pid) == demo.pid]


def group_of(pid):
    try:
        return os.getpgid(pid)
    except ProcessLookupError:
        return None


def test_the_quickstart_is_a_celery_app_but_for_its_imports(spawn, tmp_path, redis_url):
    source = (ROOT / "examples/quickstart/tasks.py").read_text()
    (tmp_path / "tasks.py").write_text(source.replace("from shim.compat", "from celery"))
    options = {"cwd": tmp_path, "env": {"REDIS_URL": redis_url}}
    spawn("-m", "celery", "-A", "tasks", "worker", "-c1", "--without-mingle", **options)
    caller = spawn("-c", "import tasks; tasks.main()", **options)
    assert (caller.wait(120), caller.output()) == (0, RESULTS)


def test_the_fastapi_endpoint_streams_a_workflows_progress(spawn, redis_url, monkeypatch):
    from fastapi.testclient import TestClient  # Here, since this file also runs on a bare install.

    folder = ROOT / "examples/fastapi_progress"
    monkeypatch.setenv("REDIS_URL", redis_url)
    spawn("-m", "shim", "-A", "reports:queue", "worker", cwd=folder).wait_for("is ready")
    spec = importlib.util.spec_from_file_location("reports", folder / "reports.py")
    reports = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, "reports", reports)
    spec.loader.exec_module(reports)
    events = TestClient(reports.api).post("/reports", json=["north", "east"]).text
    assert '"percent": 100, "message": "north: month 12"' in events
    assert events.endswith('event: done\ndata: "895.50 EUR in 2 regions"\n\n')


def test_the_native_quickstart_runs_as_written(spawn, tmp_path, redis_url):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    options = {"cwd": tmp_path, "env": {"REDIS_URL": redis_url}}
    worker, outputs = None, []
    for language, text in FENCED.findall((ROOT / "docs/native-quickstart.md").read_text()):
        match language, shlex.split(text) if language == "sh" else None:
            case "python", _:
                (tmp_path / text.splitlines()[0].removeprefix("# ")).write_text(text)
            case "sh", ["pip", "install", clone, "pytest"]:
                assert set(re.search(r"\[(.+)]", clone)[1].split(",")) <= set(extras)
            case "sh", ["shim", *args]:
                worker = spawn("-m", "shim", *args, **options).wait_for("is ready")
            case "sh", [("python" | "pytest") as program, *args]:
                command = spawn(*(["-m", "pytest"] if program == "pytest" else []), *args, **options)
                assert command.wait(120) == 0
                outputs.append(command.output())
            case "text", _:
                assert outputs.pop() == text
            case _:
                pytest.fail(f"This test does not know how to follow {text!r}")
    [tested] = outputs
    assert "1 passed" in tested
    worker.signal_group(signal.SIGINT)
    assert worker.wait() == 0


@pytest.mark.parametrize("page", ["README.md", "docs/native.md", "docs/native-workflows.md"])
async def test_the_python_in_a_page_runs(page, redis_url, shim_queue):
    blocks = [text for language, text in FENCED.findall((ROOT / page).read_text()) if language == "python"]
    names = {"__name__": __name__}

    async def work():
        await eventually(lambda: "app" in names)
        await names["app"].run()

    worker = asyncio.create_task(work())
    for block in blocks:
        source = block.replace("redis://localhost:6379/0", redis_url)
        running = eval(compile(source, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
        if inspect.iscoroutine(running):
            await running
    assert await names["app"].workers()
    worker.cancel()
    await asyncio.wait([worker])
    for name, test in names.items():
        if name.startswith("test_"):
            await asyncio.to_thread(test, shim_queue)


def links_in(text):
    """The target of each link or image that stays in the repository."""
    prose = re.sub(r"`[^`]*`", "", FENCED.sub("", text))
    return re.findall(r"]\(([^):]+)\)", prose)


def anchors_in(text):
    """GitHub drops a heading's punctuation, makes each space a hyphen, and numbers the repeats."""
    seen = Counter()
    for heading in re.findall(r"^#{1,6} +(.+)", FENCED.sub("", text), re.MULTILINE):
        shown = re.sub(r"]\([^)]*\)", "", heading).strip()
        anchor = re.sub(r"[^\w -]", "", shown.lower()).replace(" ", "-")
        yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_in(target.read_text()))


def test_links_and_anchors_are_read_as_github_reads_them():
    text = """\
# Celery's `shim_queue`, and --grace
## 0.1.0 & [later](later.md)
## Again
```sh
# A comment, and [no link](fenced.md)
```
## Again
[`Here`](#again-1), [away](https://example.com) and `tasks[0](1)`.
"""
    assert list(anchors_in(text)) == ["celerys-shim_queue-and---grace", "010--later", "again", "again-1"]
    assert links_in(text) == ["later.md", "#again-1"]


def test_links_between_pages_lead_somewhere():
    named = ["README.md", "CONTRIBUTING.md", "CHANGELOG.md", "benchmarks/README.md"]
    found = ["docs/**/*.md", "migration_guide/*.md", "examples/*/README.md"]
    pages = [ROOT / name for name in named] + [page for pattern in found for page in ROOT.glob(pattern)]
    links = [(page, link) for page in pages for link in links_in(page.read_text())]
    broken = [f"{page.relative_to(ROOT)}: {link}" for page, link in links if not leads_somewhere(page, link)]
    assert links and not broken, "\n".join(broken)


def test_the_index_links_every_page():
    docs = ROOT / "docs"
    linked = {link.partition("#")[0] for link in links_in((docs / "README.md").read_text())}
    assert {str(page.relative_to(docs)) for page in docs.rglob("*.md")} - linked <= {"README.md"}
