"""Incidents from public reports, on Celery and on both modes: `python -m tests.incidents [PYTEST_ARGS...]`.

A scenario asserts what its reporter wanted, so Celery fails some. The exit code is 1 if a mode fails a case
that Celery passes, unless the scenario names that as a deliberate limit. To see why one side fails:

    python -m tests.parity.side shim -p tests.incidents.plugin tests/incidents/scenarios/FILE.py -k NAME
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

from tests.parity.side import SIDES
from tests.support.processes import ROOT

SCENARIOS = sorted(Path(__file__).parent.glob("scenarios/[a-z]*.py"))
MODES = {"shim": "standalone", "bridged": "bridged"}


def run(side, pytest_args):
    """Each case of each scenario, with whether it went well."""
    with tempfile.NamedTemporaryFile("r") as outcomes:
        env = {"PARITY_WAIT": "30", **os.environ, "INCIDENT_OUTCOMES": outcomes.name}
        command = [sys.executable, "-m", "tests.parity.side", side, "-p", "tests.incidents.plugin"]
        ran = subprocess.run(
            [*command, *SCENARIOS, *pytest_args], cwd=ROOT, env=env, capture_output=True, text=True
        )
        if ran.returncode not in (0, 1) or not (lines := outcomes.readlines()):
            sys.exit(f"The {side} side did not run.\n{ran.stdout}{ran.stderr}")
    return {case["case"]: case for case in map(json.loads, lines)}


def verdict(cases, celery, ours):
    """One bad case makes the scenario worse, however many others are better."""
    if worse := [case for case in cases if celery[case]["good"] and not ours[case]["good"]]:
        return "limit" if all(ours[case]["limit"] for case in worse) else "WORSE"
    return "better" if any(ours[case]["good"] and not celery[case]["good"] for case in cases) else "same"


def row(scenario, cells, report):
    print(scenario.ljust(68), *(cell.ljust(13) for cell in cells), report)


def main(pytest_args):
    with ThreadPoolExecutor(len(SIDES)) as threads:  # A side spends most of its time waiting.
        sides = dict(zip(SIDES, threads.map(lambda side: run(side, pytest_args), SIDES), strict=True))
    celery, scenarios, notes = sides["celery"], {}, []
    for name, case in celery.items():
        scenarios.setdefault((name.partition("[")[0], case["report"]), []).append(name)
    totals = {side: Counter() for side in MODES}
    row("Cases that went well", [f"Celery {version('celery')}", *MODES.values()], "Report")
    for (scenario, report), cases in scenarios.items():
        cells = []
        for side, outcomes in sides.items():
            cells.append(f"{sum(outcomes[case]['good'] for case in cases)}/{len(cases)}")
            if side in MODES:
                totals[side][judged := verdict(cases, celery, outcomes)] += 1
                cells[-1] += f" {judged}"
            for case in (outcomes[name] for name in cases if not outcomes[name]["good"]):
                limit = case["limit"] if side in MODES else None
                notes.append(f"{MODES.get(side, 'Celery')}: {case['case']}: {limit or case['error']}")
        row(scenario, cells, report)
    print("\nWhat went badly", *notes, sep="\n  ")
    print(f"\n{len(scenarios)} scenarios, {len(celery)} cases")
    for side, counts in totals.items():
        print(
            f"{MODES[side]}: " + ", ".join(f"{counts[w]} {w}" for w in ("better", "same", "limit", "WORSE"))
        )
    return int(any(counts["WORSE"] for counts in totals.values()))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
