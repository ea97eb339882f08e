"""Calls and workflows that cross between the two sides. Each broker's test module runs these.

`billing` and `errands` are swapped, so they run on shim. `emails` is not, so it runs on Celery, and so does
anything that is sent to the queue `reports`, which no shim worker serves.
"""

import time

import pytest

from tests.bridge.deployment import PURE, Site, ready
from tests.support.waiting import wait_until

ON_CELERY = "queue='reports'"


class SideBySide:
    @pytest.fixture(scope="class")
    @classmethod
    def fleet(cls, tmp_path_factory, new_redis_url, new_broker_url):
        with Site(tmp_path_factory.mktemp("site"), new_redis_url, new_broker_url()) as site:
            site.swap("celery", "billing", "errands")
            workers = site.start_worker("celery"), site.start_worker("shim", queues="celery")
            site.ask, site.outsider = site.console(), site.console(PURE)
            ready(workers[0]), ready(workers[1])
            for ask in (site.ask, site.outsider):
                wait_until(lambda ask=ask: ask("charge.delay('warm').get(60)") == "shim")
            yield site


class TestCalls(SideBySide):
    def test_swapped_modules_run_on_shim_and_the_rest_stay(self, fleet, key):
        assert fleet.ask(f"[task.delay('{key}').get(60) for task in (charge, welcome)]") == ["shim", "celery"]

    def test_a_queue_that_no_shim_worker_serves_stays(self, fleet, key):
        assert fleet.ask(f"charge.apply_async(['{key}'], {ON_CELERY}).get(60)") == "celery"

    def test_a_producer_that_knows_only_a_name_reaches_either_side(self, fleet, key):
        names = "('shop.billing.charge', 'shop.emails.welcome')"
        assert fleet.outsider(f"[app.send_task(n, ['{key}']).get(60) for n in {names}]") == ["shim", "celery"]

    def test_the_same_call_sent_twice_runs_twice(self, fleet, key):
        fleet.outsider(f"[charge.apply_async(['{key}'], task_id='{key}').id for _ in 'ab']")
        assert fleet.sides(key, 2) == ["shim", "shim"]

    def test_protocol_1_is_forwarded(self, fleet, key):
        body = {"task": "shop.billing.charge", "id": key, "args": [key]}
        fleet.outsider(f"app.amqp.Producer(app.connection()).publish({body}, routing_key='celery') and None")
        assert fleet.sides(key) == ["shim"]

    @pytest.mark.parametrize("sender", ["ask", "outsider"])
    def test_types_headers_priority_and_compression_survive(self, fleet, sender):
        side, same, headers, priority, routing_key = getattr(fleet, sender)("""
            import datetime, decimal
            sent = [datetime.date(2030, 1, 2), decimal.Decimal("1.10"), b"\\xff", "é"]
            side, got, *rest = describe.apply_async([sent], priority=3, compression="gzip").get(60)
            [side, got == sent, *rest]
        """)
        assert (side, same, headers["tenant"], priority, routing_key) == ("shim", True, "acme", 3, "celery")

    def test_a_call_through_an_exchange_is_forwarded_from_its_queue(self, fleet, key):
        send = f"charge.apply_async(['{key}'], exchange='celery', routing_key='celery').get(60)"
        assert [fleet.ask(send), fleet.outsider(send)] == ["shim", "shim"]

    @pytest.mark.parametrize("sender", ["ask", "outsider"])
    def test_an_eta_waits_in_the_core(self, fleet, sender, key):
        getattr(fleet, sender)(f"charge.apply_async(['{key}'], countdown=3600, task_id='{key}').id")
        wait_until(lambda: fleet.core().job(key).status_sync() == "scheduled")
        started = time.time()
        assert getattr(fleet, sender)(f"charge.apply_async(['{key}'], countdown=0.3).get(60)") == "shim"
        assert time.time() - started >= 0.3

    def test_an_expired_call_is_revoked(self, fleet, key):
        assert (
            fleet.ask(f"raised(charge.apply_async(['{key}'], countdown=0.2, expires=0.1))")
            == "TaskRevokedError"
        )
        assert not fleet.books.exists(f"ran:{key}")

    def test_a_retry_stays_on_its_side(self, fleet, key):
        fleet.ask(f"refund.delay('{key}').get(60)")
        assert fleet.sides(f"{key}/0") + fleet.sides(f"{key}/1") == ["shim", "shim"]

    def test_a_chain_crosses_back_and_forth(self, fleet, key):
        steps = f"charge.s('{key}') | receipt.s('{key}') | charge.si('{key}') | receipt.s('{key}')"
        assert fleet.ask(f"({steps}).delay().get(60)") == ["shim", "celery"]
        assert fleet.sides(key, 4) == ["shim", "celery", "shim", "celery"]

    def test_a_chord_has_members_on_both_sides(self, fleet, key):
        header = f"[charge.s('{key}'), welcome.s('{key}'), charge.s('{key}')]"
        assert fleet.ask(f"chord({header})(describe.s()).get(60)[:2]") == ["shim", ["shim", "celery", "shim"]]

    @pytest.mark.parametrize("where", ["", ON_CELERY])
    def test_a_failed_member_fails_the_chord_and_calls_its_errback(self, fleet, key, where):
        header = f"[charge.s('{key}'), welcome.s('{key}'), fail.s().set({where})]"
        body = f"describe.s().on_error(welcome.si('{key}/errback').set(countdown=0))"
        assert fleet.ask(f"raised(chord({header})({body}))") == "ChordError"
        assert len(fleet.sides(f"{key}/errback")) == 1

    def test_replace_crosses_in_both_directions(self, fleet, key):
        assert fleet.ask(f"hand_to.delay('shop.emails.welcome', '{key}').get(60)") == "celery"
        assert (
            fleet.ask(f"hand_to.apply_async(['shop.billing.charge', '{key}'], {ON_CELERY}).get(60)") == "shim"
        )
        assert fleet.sides(f"{key}/before", 2) == ["shim", "celery"]

    @pytest.mark.parametrize("sender", ["ask", "outsider"])
    def test_a_revoke_ends_a_waiting_job(self, fleet, sender, key):
        fleet.ask(f"nap.apply_async(['{key}', 0], countdown=3600, task_id='{key}').id")
        getattr(fleet, sender)(f"app.control.revoke('{key}')")
        assert fleet.ask(f"raised(app.AsyncResult('{key}'))") == "TaskRevokedError"
        wait_until(lambda: fleet.books.lrange(f"signals:{key}", 0, -1) == ["revoked"])

    @pytest.mark.parametrize("sender", ["ask", "outsider"])
    def test_a_revoke_terminates_a_running_job(self, fleet, sender, key):
        fleet.ask(f"nap.apply_async(['{key}', 600], task_id='{key}').id")
        assert fleet.sides(key) == ["shim"]
        getattr(fleet, sender)(f"app.control.revoke('{key}', terminate=True)")
        wait_until(lambda: "revoked" in fleet.books.lrange(f"signals:{key}", 0, -1))
        assert fleet.ask(f"raised(app.AsyncResult('{key}'))") == "TaskRevokedError"

    def test_a_revoke_still_reaches_celery(self, fleet, key):
        fleet.ask(f"nap.apply_async(['{key}', 600], task_id='{key}', {ON_CELERY}).id")
        assert fleet.sides(key) == ["celery"]
        fleet.ask(f"app.control.revoke('{key}', terminate=True)")
        assert fleet.ask(f"raised(app.AsyncResult('{key}'))") == "TaskRevokedError"

    def test_a_revoke_by_stamp_ends_a_waiting_job(self, fleet, key):
        assert "TaskRevokedError" == fleet.ask(f"""
            call = nap.s('{key}', 0).set(countdown=3600)
            call.stamp(batch='{key}')
            result = call.delay()
            app.control.revoke_by_stamped_headers({{'batch': '{key}'}})
            raised(result)
        """)  # noqa: SIM300

    def test_time_limits_hold(self, fleet, key):
        assert fleet.ask("is_woken(nap)")
        assert fleet.ask(f"raised(nap.apply_async(['{key}', 600], time_limit=0.5))") == "TimeLimitExceeded"

    def test_a_dead_child_follows_the_tasks_policy(self, fleet, key):
        assert fleet.ask(f"raised(die.delay('{key}'))") == "WorkerLostError"
        assert fleet.sides(key) == ["shim"]
        assert fleet.ask(f"die_once.delay('{key}/late').get(60)") == "survived"
        assert fleet.ask(f"reject_once.delay('{key}/rejected').get(60)") == "accepted"

    @pytest.mark.parametrize(("call", "ending"), [("nap.s('n', 0)", "success"), ("fail.s()", "failure")])
    def test_signals_come_in_the_same_order_on_both_sides(self, fleet, call, ending):
        for where in ("", ON_CELERY):
            heard = f"signals:{fleet.ask(f'{call}.apply_async({where}).id')}"
            wait_until(lambda heard=heard: fleet.books.llen(heard) >= 4)
            assert fleet.books.lrange(heard, 0, -1) == ["received", "prerun", ending, "postrun"]

    def test_a_failure_is_raised_as_itself_and_kept_as_a_dead_letter(self, fleet, key):
        assert fleet.outsider(f"raised(fail.apply_async(task_id='{key}'))") == "ValueError"
        letters = fleet.core().dead_letters_sync
        assert wait_until(lambda: [each.reason for each in letters() if each.id == key]) == [
            "ValueError: no stock"
        ]

    def test_inspect_sees_the_workers_of_both_sides(self, fleet):
        replies = wait_until(
            lambda: len(found := fleet.ask("app.control.inspect(limit=2).ping() or {}")) == 2 and found
        )
        assert replies == {"celery1@test": {"ok": "pong"}, "shim2@test": {"ok": "pong"}}

    def test_both_sides_are_asked_at_once(self, fleet):
        """Here shim's side cannot answer until Celery's has."""
        assert fleet.ask("""
            import threading
            from unittest import mock
            from shim.interop.worker.broadcast import WorkerCommand
            heard = threading.Event()
            with mock.patch.object(WorkerCommand, "ask", lambda *_: [{"waited": heard.wait(60)}]):
                both = ["celery1@test", "shim2@test"]
                answers = app.control.ping(both, timeout=60, callback=lambda _: heard.set())
            answers
        """) == [{"celery1@test": {"ok": "pong"}}, {"waited": True}]

    def test_route_shows_both_sides(self, fleet, key):
        fleet.ask(f"[raised(fail.apply_async(**where)) for where in ({{}}, dict({ON_CELERY}))]")

        def failures():
            row = next(row for row in fleet.overview()["tasks"] if row["name"] == "shop.errands.fail")
            return row["shim"]["failed"] and row["celery"]["failed"] and row

        row = wait_until(failures)
        assert (row["percent"], row["reason"]) == (100, "swapped")
        assert (row["shim"]["workers"], row["celery"]["workers"]) == (["shim2@test"], ["celery1@test"])
        lines = {line.split()[0]: line.split()[1:] for line in fleet.shim("route").splitlines() if line}
        assert lines["shop.emails.welcome"][:2] == ["celery", "default"]
        assert lines["shop.reports.summarize"][:2] == ["celery", "unserved"]
        assert lines["shop.billing.charge"][:2] == ["shim", "swapped"]

    def test_a_route_that_no_worker_serves_is_refused(self, fleet):
        output = fleet.shim("route", "shop.reports.*", "shim", code=1)
        assert "No live shim worker serves 'shop.reports.*'" in output
        assert "-Q reports" in output

    def test_a_percentage_splits_calls_and_a_rollback_returns_scheduled_ones(self, fleet, key):
        fleet.shim("route", "shop.emails.receipt", "50%")
        sides = f"sorted({{r.get(60)[1] for r in [receipt.delay(0, '{key}') for _ in range(30)]}})"
        # Or Celery's worker would still be forwarding its calls while they are counted.
        wait_until(lambda: fleet.ask("app.shim_bridge.routes.get().share(receipt.name).percent") == 50)
        assert fleet.ask(sides) == ["celery", "shim"]
        fleet.ask("[receipt.apply_async([0, 'far'], countdown=3600).id for _ in range(40)]")
        before = fleet.waiting_on_shim()
        output = fleet.shim("route", "shop.emails.receipt", "celery")
        returned = before - fleet.waiting_on_shim()
        assert f"{returned} waiting jobs went back" in output
        assert 1 < returned < 40
        assert fleet.ask(sides) == ["celery"]
