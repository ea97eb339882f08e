import json
import signal

import pytest


def entries_of(pod, *flags):
    worker = pod.run("worker", "-l", "info", "-c", "1", "--log-format", "json", *flags)
    hidden = {} if pod.mode == "native" else {"argsrepr": "(...)"}
    job = pod.send("fail", "card-4242-4242", **hidden)
    worker.wait_for("ValueError")
    worker.signal(signal.SIGTERM)
    assert worker.wait() == 0
    assert "hunter2" not in worker.output()
    assert pod.mode == "native" or "card-4242" not in worker.output()
    entries = [json.loads(line, parse_constant=pytest.fail) for line in worker.output().splitlines()]
    assert all({"time", "level", "logger", "message", "pid"} <= entry.keys() for entry in entries)
    return [entry for entry in entries if entry.get("job_id") == job.id]


@pytest.mark.parametrize(
    "mode, pool", [("native", "asyncio"), ("standalone", "threads"), ("bridged", "prefork")]
)
def test_every_line_is_an_object_and_a_jobs_lines_name_it(new_pod, mode, pool):
    entries = entries_of(new_pod(mode), "-P", pool)
    assert all((each["task"], each["queue"], each["attempt"]) == ("fail", "default", 1) for each in entries)
    assert all(each["worker"] for each in entries)
    [own] = [each for each in entries if each["message"] == "charging\nthe card"]
    assert (own["level"], own["order"]) == ("WARNING", {"id": 7, "url": "redis://:********@db"})
    assert any("printed" in each["message"] for each in entries)
    assert any("in fail\n" in each.get("traceback", "") for each in entries)


def test_an_apps_own_formatter_still_runs_and_its_file_stays_text(new_pod):
    pod = new_pod("standalone")
    pod.env["POD_LOGGING"] = "own"
    messages = [each["message"] for each in entries_of(pod, "-P", "solo")]
    assert {"[redacted]\nthe card", "printed words"} <= {*messages}
    assert "\ncharging\nthe card\n" in (pod.folder / "audit.log").read_text()
