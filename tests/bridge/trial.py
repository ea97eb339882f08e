"""Rollouts under load, of a healthy task, a flaky one, and one that fails only on shim.

python -m tests.bridge.trial [--broker rabbitmq]
"""

import argparse
import contextlib
import io
import itertools
import tempfile
from pathlib import Path

from shim.bridge.ops import routes
from shim.bridge.ops.rollout import state
from shim.bridge.ops.rollout.judge import SHORTEST_STEP
from tests.bridge.deployment import Site, ready
from tests.support.rabbitmq import RabbitServer
from tests.support.servers import RedisServer
from tests.support.waiting import wait_until

SMALL = ("--steps", "50,100", "--min-calls", "20", "--hold", "0")
THREE = ("trial.healthy", "trial.flaky", "trial.broken")


class Trial:
    def __init__(self, site):
        self.site, self.run = site, site.core().store.run
        site.env["SHOP_SETTINGS"] = '{"include": ["shop.trial"]}'
        site.swap("celery")
        self.celery, self.shim = map(ready, [site.start_worker(side) for side in ("celery", "shim")])

    def load(self, rate, *names):
        return self.site.spawn("-m", "shop.trial", rate, *names).wait_for("sending")

    def command(self, pattern, *flags):
        return self.site.spawn("-m", "shim", "-A", "shop", "rollout", pattern, *flags)

    def percent(self, name):
        return self.run(routes.read()).share(name).percent

    def rollout(self, pattern):
        return state.decode(self.run(state.read(pattern)))

    def edit(self, pattern, change):
        """Change a stored rollout, unless it takes a turn meanwhile."""
        if stored := self.run(state.read(pattern)):
            change(rollout := state.decode(stored))
            if rollout != state.decode(stored):
                self.run(state.commit(rollout, stored, self.run(routes.read()), {}))

    def wait_without_holds(self, pattern, condition, timeout=120, backlog=False):
        """Meanwhile, the seconds that `--hold 0` still waits have always just passed."""

        def backdate(rollout):
            long_ago = rollout.judged_at - SHORTEST_STEP
            for task in rollout.tasks.values():
                task.since = min(task.since, long_ago)
                task.unserved_since = task.unserved_since and min(task.unserved_since, long_ago)
                if backlog:
                    task.backlog.sampled_at = min(task.backlog.sampled_at, long_ago)

        def is_met():
            self.edit(pattern, backdate)
            return condition()

        wait_until(is_met, timeout, lambda: str(self.rollout(pattern)))

    def judge_three(self, flags=SMALL, rate=40):
        command, load = self.command("trial.*", *flags), self.load(rate, *THREE)
        if flags == SMALL:
            self.wait_without_holds("trial.*", lambda: command.popen.poll() is not None, 900)
        assert command.wait(900) == 1, command.output()
        load.kill()
        assert [self.percent(name) for name in THREE] == [100, 100, 0], command.output()
        assert "it fails more often on shim" in self.rollout("trial.*").tasks["trial.broken"].reason
        return command.output()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--broker", choices=("redis", "rabbitmq"), default="redis")
    is_rabbitmq = parser.parse_args().broker == "rabbitmq"
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.redirect_stdout(io.StringIO()))  # The processes' logs.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        redis, databases = stack.enter_context(RedisServer(folder / "redis")), itertools.count()
        broker = stack.enter_context(RabbitServer(folder / "rabbit", 1)).new_url() if is_rabbitmq else None
        site = stack.enter_context(Site(folder, lambda: redis.url(next(databases)), broker))
        output = Trial(site).judge_three(("--min-calls", "30", "--hold", "5"), rate=50)
    print(output)


if __name__ == "__main__":
    main()
