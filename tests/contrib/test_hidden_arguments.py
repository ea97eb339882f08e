"""What a sender hides with `argsrepr` and `kwargsrepr`, on a standalone worker and on a bridged one."""

import base64
import datetime
import decimal
import enum
import uuid

import pytest
import redis
from celery.utils.saferepr import saferepr as celerys_repr
from kombu.utils import json
from pydantic import SecretStr

from shim.compat import Celery, chain
from shim.compat.utils.saferepr import saferepr
from shim.interop.hidden import hidden_values, hides
from tests.contrib import vault
from tests.support.waiting import wait_until

SECRET = "open-sesame"
HIDDEN = {"argsrepr": "(hidden)"}


@pytest.mark.parametrize("bridge", ["", "1"], ids=["standalone", "bridged"])
def test_it_is_never_shown_and_lasts_as_long_as_the_result(
    bridge, redis_url, spawn, command, shown, tmp_path
):
    app, client = vault.build(redis_url), redis.Redis.from_url(redis_url)
    tasks, gate, url = app.tasks, tmp_path / "gate", f"amqp://ada:{SECRET}@broker"
    heard = client.pubsub(ignore_subscribe_messages=True)
    heard.psubscribe("*topic:events", "*celeryev*")
    env = {"VAULT_URL": redis_url, "SHIM_BRIDGE": bridge, "C_FORCE_ROOT": "1"}
    worker = spawn(
        "-m", "shim", "-A", "tests.contrib.vault:app", "worker", "-c", 1, "-l", "info", "-E", env=env
    )

    far = [tasks["ignored"].si(0).set(task_id="first"), *[tasks["ignored"].si(0) for _ in range(40)]]
    sent = {
        # It goes first, since it takes its process's unsent history with it.
        "crash": tasks["crash"].apply_async([SECRET], **HIDDEN),
        "log_in": tasks["log_in"].apply_async(["ada"], {"password": SECRET}, kwargsrepr="(hidden)"),
        "quote": tasks["quote"].apply_async([{"password": SECRET}], **HIDDEN),
        "ignored": tasks["ignored"].apply_async([SECRET], **HIDDEN),
        "put_back": tasks["put_back"].apply_async([SECRET], **HIDDEN),
        "url": tasks["log_in"].delay("ada", url),
        "plain": tasks["ignored"].delay("nothing to hide"),
        "chain": (tasks["ignored"].s(1) | tasks["ignored"].si(SECRET).set(**HIDDEN)).delay().parent,
        "long": app.AsyncResult("first"),
    }
    chain(*far, tasks["ignored"].si(SECRET).set(**HIDDEN)).delay()
    tasks["traceless"].delay("nowhere")
    jobs = {name: shown(app, result.id, "dead", 1) for name, result in sent.items()}
    assert jobs["log_in"]["reason"].endswith("args:['ada'] kwargs:(hidden)")
    assert jobs["quote"]["reason"] == "ValueError: '********' is wrong"
    assert "'amqp://ada:********@broker'" in jobs["url"]["arguments"]

    tasks["hold"].apply_async([str(gate), SECRET], **HIDDEN)
    [[active]] = wait_until(
        lambda: [each for each in (app.control.inspect().active() or {}).values() if each]
    )
    gate.touch()
    worker.wait_for("succeeded")
    events = []
    wait_until(lambda: events.append(heard.get_message(timeout=1)) or len(list(filter(None, events))) > 25)
    listed = [command(app, *argv).out for argv in (("jobs", "--json"), ("dead", "list", "--json"))]
    assert active["args"] == "(hidden)" and "traceless" not in str(listed)
    assert SECRET not in str([jobs, listed, worker.output(), *map(_body, filter(None, events))])

    letters = {letter.id: letter for letter in app.native.dead_letters_sync()}
    letters = {name: letters[result.id] for name, result in sent.items()}
    assert {name for name, letter in letters.items() if not letter.expires_at} == {"put_back", "crash"}
    assert letters["plain"].expires_at - letters["plain"].died_at == datetime.timedelta(hours=1)
    whole = {name for name, letter in letters.items() if SECRET.encode() in letter.delivery.payload}
    assert whole == {"log_in", "quote", "put_back", "crash", "url"}
    assert not client.keys("*:barrier:*")
    lives = [client.ttl(key) for key in client.keys("*:hidden:*")]
    assert len(lives) == 2 and all(0 < life <= 600 for life in lives)
    replay = command(app, "dead", "replay", sent["ignored"].id, sent["plain"].id, sent["quote"].id)
    assert replay.code == 1 and replay.out.startswith("Replayed 2 jobs. 1 had hidden arguments")


@pytest.mark.parametrize("bridge", ["", "1"], ids=["standalone", "bridged"])
def test_a_chord_or_a_hook_that_repeats_the_error_does_not_show_it(bridge, redis_url, spawn):
    env = {"VAULT_URL": redis_url, "SHIM_BRIDGE": bridge}
    worker = spawn(
        "-m", "shim", "-A", "tests.contrib.vault:app", "worker", "-P", "solo", "-l", "info", env=env
    )
    worker.wait_for("ready")
    sender = spawn("-c", "from tests.contrib import vault; vault.send_workflows(vault.app)", env=env)
    assert sender.wait() == 0
    worker.wait_for("The hook met")
    assert "Cannot report" in worker.output() and SECRET not in worker.output()


def _body(message):
    event = json.loads(message["data"])
    return base64.b64decode(event["body"]) if "body" in event else event


class Colour(enum.StrEnum):
    RED = "red"


@pytest.mark.parametrize("describe", [saferepr, celerys_repr])
@pytest.mark.parametrize(
    "args",
    [
        (1, -2.5, None, True, "", 'it\'s "so"\n\\', "é", b"\xff\x00", b"text", Colour.RED, (), {1: (2,)}),
        (datetime.datetime.now(datetime.UTC), decimal.Decimal("1.50"), uuid.UUID(int=1), datetime.date.min),
        ({"a": {"b": {"c": {"d": "deep"}}}}, [[[["deep"]]]], "after"),
        ("a " + "x" * 2000, "after"),
        ("x" * 1015, "after", 12345),
        (b"\xff" * 600, "after"),
        (list(range(5000)),),
        ([{"key" * 9: f"value {n}"} for n in range(200)],),
    ],
)
def test_celerys_own_description_hides_nothing_and_any_other_does(describe, args):
    app, arrived = Celery(set_as_current=False), json.loads(json.dumps(args))
    assert not hides(app, describe(args, 1024), arrived)
    assert all(hides(app, shown, arrived) for shown in ("(hidden)", "(...)", "", "('***',)"))


def test_a_pickled_secret_is_hidden_by_its_own_repr():
    args = [SecretStr(SECRET)]
    assert SECRET in hidden_values(Celery(set_as_current=False), {"argsrepr": saferepr(args)}, args, {})


def test_one_value_among_many_may_be_hidden():
    app, kwargs = Celery(set_as_current=False), {"body": "x" * 2000, "password": "pass"}
    assert hides(app, repr(kwargs | {"password": "***"}), kwargs)
