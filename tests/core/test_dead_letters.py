"""Which dead letters are kept, for how long, and with what."""

import logging
from dataclasses import dataclass, field

import pytest
from pydantic import BaseModel, SecretStr

from shim import App, ConfigError, JobFailed
from shim.contrib.monitor import doctor
from shim.contrib.monitor.detail import detail
from shim.contrib.monitor.search import Filter, search
from shim.contrib.monitor.snapshot import snapshot
from shim.contrib.monitor.subject import Subject
from shim.core.model.effects import Envelope, Put
from shim.core.model.masking import mask
from shim.core.ops import dead_letters, transitions
from shim.core.redis.requests import Key, command
from shim.core.worker import attempt
from shim.core.worker.letter_trimmer import INTERVAL, LetterTrimmer
from tests.support.servers import RedisServer
from tests.support.waiting import eventually

DAY_MS = 86400_000
SECRET = "sk_live_4242"


def ask(app, verb, key, *args):
    return app.store.run(command(verb, Key(key), *args))


def stored(app):
    """Every value in the namespace, as text."""
    readers = {b"string": ("GET",), b"hash": ("HGETALL",), b"stream": ("XRANGE", "-", "+")}
    keys = app.store.run(command("KEYS", f"{app.store.prefix}*"))
    kinds = {key: readers.get(app.store.run(command("TYPE", key))) for key in keys}
    return str([app.store.run(command(read[0], key, *read[1:])) for key, read in kinds.items() if read])


def failing(app, **options):
    @app.task(name=options.pop("name", "fail"), **options)
    async def fail(value: object = None) -> None:
        raise ValueError("no")

    return fail


async def echo(value: object) -> object:
    return value


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(attempt, "UNKNOWN_TASK_PATIENCE", 0)


async def test_only_a_job_that_got_its_verdict_has_an_expiry(any_app, impatient):
    app = any_app

    @app.task(name="typed")
    async def typed(account: Account) -> None: ...

    await failing(app).enqueue()
    await app.send("unknown")
    await app.send("typed", "no account")
    app.store.run(transitions.enqueue([Put(Envelope("junk", "fail", "default", b"\xc1"))]))
    await app.task(echo).call(1).then(app.ref("later")).enqueue()
    await app.run(burst=True)
    letters = {letter.reason.partition(":")[0] + letter.name: letter for letter in await app.dead_letters()}
    assert [name for name, letter in letters.items() if letter.expires_at] == ["ValueErrorfail"]
    assert (len(letters), snapshot(app).without_verdict) == (5, 4)
    barrier = f"barrier:{letters['NotRegisteredlater'].delivery.waits_on}"
    assert {ask(app, "TTL", key) for key in ("dead", "letters", "expiries", barrier)} == {-1}


@pytest.fixture
def small_app(tmp_path):
    """Its letters may take a tenth of 50 MB."""
    with RedisServer(tmp_path / "redis") as server:
        server.client().config_set("maxmemory", 50_000_000)
        yield App(server.url())


async def test_size_trims_only_letters_with_a_verdict_and_says_so(small_app, impatient, caplog):
    app = small_app
    fail, big = failing(app), bytes(400_000)
    await app.send("unknown", big)
    for _ in range(14):
        await fail.enqueue(big)
    await app.run(burst=True)
    assert app.store.run(dead_letters.totals()) == (13, 2)
    assert len(await app.dead_letters(name="unknown")) == 1
    assert snapshot(app).trim_note == "Trimmed 2 dead letters: 2 of fail for size."
    assert [each.level for each in doctor.checkup(Subject(app)) if "Trimmed 2" in each.message] == ["warning"]
    assert sum(each.args[0] for each in caplog.records if each.msg.startswith("Trimmed")) == 2
    assert await app.discard(*await app.dead_letters()) == 13
    assert int(ask(app, "HGET", "meta", "trimmable_bytes")) == 0


async def test_age_is_a_setting_of_the_app_and_of_the_task(new_app, caplog):
    app = new_app(keep_letters=0.05)
    await failing(app).enqueue()
    await failing(app, name="kept", keep_letters=3600).enqueue()
    await failing(app, name="never", keep_letters=0).enqueue()
    await app.run(burst=True)
    # No worker is alive.
    await eventually(lambda: app.store.run(dead_letters.totals()) == (1, 1))
    assert [letter.name for letter in await app.dead_letters()] == ["kept"]
    await app.run(burst=True)
    assert (ask(app, "HLEN", "letters"), 3600 < ask(app, "TTL", "letters") <= 3660) == (1, True)
    assert caplog.text.count("Trimmed 1 dead letters of fail, past their age") == 1


async def test_history_is_kept_for_the_time_of_its_task(new_app):
    app = new_app(keep_history=0, keep_letters=0)
    for name, life in (("never", None), ("short", 0.2), ("long", 30 * 86400)):
        await failing(app, name=name, keep_history=life).enqueue(f"of {name}")
    await app.run(burst=True)
    assert "of never" not in stored(app) and (await app.metrics())["never"].failed == 1
    await eventually(lambda: "of short" not in stored(app))
    assert [row.arguments for row in search(app, Filter("failed")).rows] == ["('of long')"]


@pytest.mark.parametrize("option", ["keep_letters", "keep_history"])
@pytest.mark.parametrize("value", [-1, "soon", True])
def test_a_bad_retention_is_refused(option, value):
    with pytest.raises(ConfigError, match=option):
        App("memory://", **{option: value})
    with pytest.raises(ConfigError, match=option):
        App("memory://").task(**{option: value})


async def test_many_letters_of_the_first_release_are_classed_by_their_reasons(app):
    reasons = ["ValueError: no", "NotRegistered: x", "WorkerLostError: x", "The result backend would not"]
    long_ago = int(app.store.run(command("TIME"))[0]) * 1000 - 31 * DAY_MS
    entries = {
        f"{n}\t{n}": f"{reasons[n % 4]}\n1\t1\t0\t\t\t\t{n}\told\telsewhere\t300\tnative\t\t\tb{n}\npayload"
        for n in range(1200)
    }
    ask(app, "HSET", "letters", *(part for pair in entries.items() for part in pair))
    ask(app, "ZADD", "dead", *(part for key in entries for part in (long_ago, key)))
    ask(app, "HSET", "meta", "buried", 1200)
    ask(app, "HSET", "barrier:b1", "0", "arrival")
    for key in ("dead", "letters", "barrier:b1"):
        ask(app, "EXPIRE", key, 3600)
    assert len(await app.dead_letters()) == 1200
    trimmer = LetterTrimmer(app)
    while trimmer.step() < INTERVAL:
        pass
    assert snapshot(app).trim_note == "Trimmed 300 dead letters: 300 of old for age."
    assert {ask(app, "TTL", key) for key in ("dead", "letters", "barrier:b1")} == {-1}
    assert await app.replay(*await app.dead_letters()) == await app.queue_size() == 900


class Account(BaseModel):
    user: str
    token: SecretStr


@dataclass
class Card:
    user: str
    token: str = field(repr=False)


@pytest.mark.parametrize(
    ("annotation", "argument"),
    [
        (SecretStr, SecretStr(SECRET)),
        (SecretStr, SECRET),
        (list[Account], [Account(user="ada", token=SECRET)]),
        (Card, Card("ada", SECRET)),
    ],
)
async def test_a_secret_is_never_shown_and_goes_with_the_result(new_app, annotation, argument, caplog):
    caplog.set_level(logging.INFO)
    app = new_app()
    reader = new_app(namespace=app.namespace)

    @app.task(name="sync", keep_result=60, retries=1, backoff=0)
    async def sync(shop: str, token: annotation) -> None:
        raise ValueError(f"{shop} refused {SECRET}")

    job = await sync.enqueue("acme", argument)
    [waiting] = search(reader, Filter()).rows
    assert "acme" in waiting.arguments and SECRET not in waiting.arguments
    await app.run(burst=True)
    with pytest.raises(JobFailed, match=r"acme refused \*+"):
        await job.result(0)
    assert SECRET not in caplog.text + str(detail(Subject(reader), job.id).plain())
    assert search(reader, Filter(text=SECRET)).rows == []

    assert await app.replay(*await app.dead_letters()) == 1
    await app.run(burst=True)
    [letter] = await app.dead_letters()
    assert letter.reason.startswith("ValueError: acme")
    assert 0 < ask(app, "TTL", f"hidden:{letter.key.decode()}") <= 60
    ask(app, "DEL", f"hidden:{letter.key.decode()}")
    assert SECRET not in stored(app)
    assert (await app.replay(letter), await app.discard(letter)) == (0, 1)


async def test_a_secret_job_that_never_ran_stays_whole_and_hidden(app, impatient):
    await app.ref("removed", keep_result=0).enqueue(token=SecretStr(SECRET))
    await app.run(burst=True)
    assert SECRET not in str(search(app, Filter("dead")).rows + search(app, Filter("failed")).rows)

    @app.task(name="removed")
    async def restored(token: SecretStr) -> None:
        seen.append(token.get_secret_value())

    seen = []
    await app.replay(*await app.dead_letters())
    await app.run(burst=True)
    assert seen == [SECRET]


async def test_a_password_in_a_url_is_masked_and_still_replayed(app, caplog):
    url, seen = f"postgres://ada:{SECRET}@db/shop", []

    @app.task(name="connect")
    async def connect(address: str) -> None:
        seen.append(address)
        raise OSError(f"{'.' * 465} {address}")  # The reason is cut within the password.

    job = await connect.enqueue(url)
    await app.run(burst=True)
    shown = str(detail(Subject(app), job.id).plain())
    assert "postgres://ada:********@db/shop" in shown and "ada:sk" not in shown + caplog.text
    await app.replay(*await app.dead_letters())
    await app.run(burst=True)
    await app.discard(*await app.dead_letters())
    assert seen == [url, url] and SECRET not in stored(app)


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("redis://:p@ss/w@host/0;redis://u:two@other", "redis://:*@host/0;redis://u:*@other"),
        ("('amqp://u:1234@h', 'a@b.c')", "('amqp://u:*@h', 'a@b.c')"),
        ("'amqp://u:cut-sho...'", "'amqp://u:*...'"),
        ("https://h/?user=u&password=p&x=1", "https://h/?user=u&password=*&x=1"),
        ("http://h:80/to/a@b.c http://[::1]:80/a@b ssh://git@h:repo", None),
    ],
)
def test_what_counts_as_a_password_in_a_url(text, masked):
    assert mask(text).replace("********", "*") == (masked or text)
