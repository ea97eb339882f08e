"""Small runs of the two long checks."""

from tests.faults import backlog, soak
from tests.faults.site import resident_megabytes


def test_scheduled_jobs_stay_in_redis_and_do_not_hold_up_a_due_one(for_each):
    def scenario(site):
        worker = site.worker(1)
        site.result(site.send("work", "before", delay=0.1))
        before = resident_megabytes(worker)
        backlog.schedule(site, 3000, padding="x" * 10_000)
        site.result(site.send("work", "after", delay=0.1))
        assert resident_megabytes(worker) - before < backlog.MOST_GROWTH
        assert site.starts() == {"before": 1, "after": 1}

    for_each(scenario, ("asyncio", "early"))


def test_a_short_soak_loses_and_strands_nothing():
    for kind, report in soak.soak(jobs=2000, seed=1).items():
        assert report["jobs"] + report["sends refused"] == 2000 // len(soak.SITES)
        # On a busy machine an unharmed worker can lose its short lease, so a repeat may have no known cause.
        assert report["lost"] == report["stranded"] == report["early jobs run twice"] == 0, kind
