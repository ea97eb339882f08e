"""Moving waiting work between the sides, with interruptions. Each broker's test module runs these."""

import signal

import pytest

from tests.bridge.deployment import PURE, STANDALONE, ready, stop
from tests.bridge.rehearsal import Rehearsal
from tests.support.waiting import wait_until


def interrupted(site, moment, *args, **options):
    """Run a `shim` command that is killed at that moment."""
    source = "import sys, tests.bridge.faults, shim.cli; shim.cli.main(sys.argv[1:])"
    site.run("-c", source, "-A", "shop", *args, DIE=moment, code=-signal.SIGKILL, **options)


class TestMoving:
    def test_an_interrupted_rollback_runs_each_job_once_in_order_on_celery(self, site):
        site.swap("celery", "billing")
        ask = site.console()
        site.shim("worker", "--burst", "-c", "1")
        ask("[charge.apply_async([n], task_id=f'job{n}').id for n in range(20)]")
        ask("charge.apply_async(['later'], countdown=1).id")
        assert site.waiting_on_shim() == 21

        interrupted(site, "returned:5", "route", "shop.billing.*", "celery")
        output = site.shim("route", "shop.billing.*", "celery")
        assert "17 waiting jobs went back" in output
        assert "Start Celery's workers" in output
        assert site.waiting_on_shim() == 0

        worker = site.worker("celery", "-c", "1")
        assert site.sides("later") == site.sides(19) == ["celery"]
        worker.wait_for("Dropping a second copy of shop.billing.charge[job4]")
        assert [site.sides(n) for n in range(20)] == [["celery"]] * 20
        received = [line for line in worker.output().splitlines() if "[job" in line and "received" in line]
        assert [line.split("[job")[1].split("]")[0] for line in received] == [str(n) for n in range(20)]

    def test_an_interrupted_drain_without_celery_moves_each_message_once(self, site):
        site.swap_all()
        send, holder = site.console(PURE), site.worker("celery", mode=PURE)
        send("charge.apply_async(['eta'], countdown=3600, task_id='eta').id")
        holder.wait_for("[eta] received")
        output = site.shim("drain", mode=STANDALONE)
        assert "Moved 0 messages" in output
        assert ("workers hold 1 more" in output) == site.on_redis
        holder.kill()
        send("[charge.apply_async([n], priority=n % 10).id for n in range(150)]")
        send("summarize.delay([], 'report').id")

        interrupted(site, "forwarded:120", "drain", mode=STANDALONE)
        output = site.shim("drain", mode=STANDALONE)
        assert "that shim already had" in output
        assert "No shim worker serves celery" in output
        assert site.waiting_on_shim() == 152
        assert site.core().job("eta").status_sync() == "scheduled"
        assert [row["celery"] for row in site.overview(mode=STANDALONE)["queues"]] == [0, 0]

        site.run(
            "-m",
            "shim",
            "-A",
            "shop",
            "worker",
            "--burst",
            "-Q",
            "celery,reports",
            "-c",
            "1",
            mode=STANDALONE,
        )
        assert all(len(site.sides(key)) == 1 for key in [*range(150), "report"])

    def test_follow_keeps_forwarding_and_passes_over_what_it_cannot_read(self, site):
        site.swap_all()
        send = site.console(PURE)
        follower = site.spawn("-m", "shim", "-A", "shop", "drain", "--follow", mode=STANDALONE)
        follower.wait_for("Following celery, reports")
        send("charge.delay('first').id")
        send("app.amqp.Producer(app.connection()).publish('not a call', routing_key='celery') and None")
        send("charge.delay('second').id")
        wait_until(lambda: site.waiting_on_shim() == 2)
        stop(follower)
        assert "celery: moved 2, could not read 1" in follower.output()

    def test_a_forwarder_that_dies_before_its_acknowledgement_doubles_nothing(self, new_site, key):
        site = new_site(broker_transport_options={"visibility_timeout": 1})
        site.swap("celery", "billing")
        shim, send = site.start_worker("shim"), site.console(PURE)
        ready(shim)
        doomed = site.start_worker("celery", "-I", "tests.bridge.faults", DIE="forwarded:1")
        ready(doomed)  # shim's worker would take the call from a queue that no Celery worker serves.
        send(f"charge.delay('{key}').id")
        assert doomed.wait() == -signal.SIGKILL
        assert site.sides(key) == ["shim"]
        stop(shim)

        site.shim("route", "shop.billing.*", "celery")  # The copy now looks like one for Celery to run.
        site.worker("celery").wait_for("Dropping a second copy of shop.billing.charge")
        assert site.sides(key) == ["shim"]


class TestRehearsal:
    @pytest.mark.timeout(600)
    def test_every_call_runs_exactly_once(self, site):
        assert Rehearsal(site, kills=False).play() == {}

    @pytest.mark.timeout(600)
    def test_no_late_acknowledged_call_is_lost_when_workers_are_killed(self, site):
        rehearsal = Rehearsal(site, kills=True)
        repeated = rehearsal.play()  # It returns once every such call has run.
        assert rehearsal.killed == 4
        # Celery acknowledges a moment after the start, so its side may repeat an early call. shim's may not.
        assert all("celery" in sides for key, sides in repeated.items() if key.startswith("early"))
