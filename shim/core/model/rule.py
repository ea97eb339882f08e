"""A task's limits, as a worker publishes them for `lua/lib/limits.lua`."""

from typing import NamedTuple

from shim.core.durations import milliseconds
from shim.core.model.profile import NO_PROFILE, Profile


class Rate(NamedTuple):
    """At most `starts` jobs begin in any `per` seconds. No starts is no limit."""

    starts: int = 0
    per: float = 0.0


class Rule(NamedTuple):
    """A concurrency of 0 is no limit."""

    concurrency: int = 0
    rate: Rate = Rate()
    """These two hold for each key. Jobs that have none share one."""
    total_concurrency: int = 0
    total_rate: Rate = Rate()
    worker_rate: Rate = Rate()
    is_keyed: bool = False
    """Whether a job that was sent without a key needs a worker to work that out."""
    is_ordered: bool = False
    profile: Profile = NO_PROFILE
    """It is published with the rule, for senders."""

    def encode(self) -> str:
        if self._replace(profile=NO_PROFILE) == NO_RULE:
            return ""
        numbers = (
            *(self.concurrency, *_in_ms(self.rate)),
            *(self.total_concurrency, *_in_ms(self.total_rate)),
            *_in_ms(self.worker_rate),
            *(self.is_keyed, self.is_ordered),
        )
        return " ".join(f"{number:d}" for number in numbers)


NO_RULE = Rule()


def _in_ms(rate: Rate) -> tuple[int, int]:
    return rate.starts, max(milliseconds(rate.per), 1) if rate.starts else 0
