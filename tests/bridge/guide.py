"""Runs the commands of a page of the migration guide, as someone at a shell would."""

import re
import shlex
import signal

from tests.support.processes import ROOT

GUIDE = ROOT / "migration_guide"
QUICKLY = ("--steps", "50,100", "--min-calls", "3", "--hold", "0")
# It waits for its results, so that a slow machine makes no backlog, and a doubt soon has the calls it needs.
BILLING_LOAD = """
import shop.celery
from shop.billing import charge, refund

while True:
    for result in [task.delay("load") for task in (charge, refund) for _ in range(4)]:
        result.get()
"""
# pip would also remove the distribution, which tells real Celery from the alias.
WITHOUT_CELERY = """
import sys
from importlib.machinery import PathFinder

sys.modules["celery"] = None
installed = PathFinder.find_distributions
PathFinder.find_distributions = lambda *args: (each for each in installed(*args) if each.name != "celery")
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (GUIDE / page).read_text(), re.MULTILINE | re.DOTALL)


class Shell:
    """Each worker notes its program as its side, or `standalone`. `pip` hides Celery, or brings it back.

    A rollout gets traffic, and short steps.
    """

    def __init__(self, site):
        self.site = site
        self.env = {"SHIM_BRIDGE": "", "REDIS_URL": site.redis_url, "SHIM_URL": ""}
        self.background = []
        self._without_celery = site.folder / "without-celery"
        self._without_celery.mkdir(exist_ok=True)
        (self._without_celery / "sitecustomize.py").write_text(WITHOUT_CELERY)

    def follow(self, page):
        """Yields each command and its output, once it has ended or, in the background, is ready."""
        for line in "".join(blocks(page, "sh")).splitlines():
            yield line, self.enter(line)

    def enter(self, line):
        match shlex.split(line):
            case ["export", assignment]:
                name, _, value = assignment.partition("=")
                self.env[name] = self.env[value[1:]] if value.startswith("$") else value
            case ["unset", name]:
                self.env[name] = ""
            case ["pip", verb, *_, "celery"]:
                self.env["PYTHONPATH"] = str(self._without_celery) if verb == "uninstall" else ""
            case ["kill", "$(cat", pidfile]:
                pid = int((self.site.code / pidfile.rstrip(")")).read_text())
                process = next(process for process in self.background if process.pid == pid)
                process.signal(signal.SIGTERM)
                assert process.wait() == 0, process.output()
            case [("shim" | "celery") as program, *args, "&"]:
                side = program if program == "celery" or self.env["SHIM_BRIDGE"] else "standalone"
                process = self.site.spawn("-m", program, *args, SHOP_SIDE=side, **self.env)
                self.background.append(process.wait_for(" ready." if "worker" in args else "Following"))
            case ["shim", "-A", "shop", "rollout", pattern]:
                load = self.site.spawn("-c", BILLING_LOAD, **self.env)
                output = self.site.shim("rollout", pattern, *QUICKLY, **self.env)
                load.kill()
                return output
            case ["shim", *args]:
                return self.site.run("-m", "shim", *args, **self.env)
            case _:
                raise AssertionError(f"This shell does not know {line!r}")
        return ""

    def side_of(self, task):
        """Where a call runs that a new process sends now."""
        module, _, name = task.rpartition(".")
        source = f"from shop.{module} import {name}; print({name}.delay('probe').get(60))"
        return self.site.python(source, **self.env).split()[-1]
