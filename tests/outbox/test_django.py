"""One project with three kinds of database, and a fourth that it does not migrate."""

import json
import signal

import pytest
import sqlalchemy as sa

SCENES, APP = "tests.outbox.django_scenes", "tests.outbox.django_app"


def settings_for(url):
    url = sa.make_url(url)
    engine = url.get_backend_name().replace("sqlite", "sqlite3")
    place = {"HOST": url.host, "PORT": url.port, "USER": url.username} if url.host else {}
    return {"ENGINE": f"django.db.backends.{engine}", "NAME": url.database, **place}


@pytest.mark.parametrize(("mode", "pool"), [("standalone", "prefork"), ("bridged", "threads")])
def test_a_project_needs_only_the_app(new_database, new_redis_url, spawn, mode, pool):
    kinds = {"default": "postgresql", "maria": "mysql", "lite": "sqlite", "legacy": "sqlite"}
    env = {
        "SHOP_DATABASES": json.dumps(
            {alias: settings_for(new_database(kind)) for alias, kind in kinds.items()}
        ),
        "SHOP_URL": new_redis_url(),
        "DJANGO_SETTINGS_MODULE": "tests.outbox.django_settings",
        "SHIM_BRIDGE": "1" if mode == "bridged" else "",
        "C_FORCE_ROOT": "1",
    }
    assert spawn("-m", SCENES, "migrate", "die_after_the_commit", env=env).wait() == -signal.SIGKILL

    status = spawn("-m", "shim", "-A", APP, "status", "--json", env=env)
    status.wait()
    assert [each["waiting"] for each in json.loads(status.output())["outbox"]] == [5, 2, 2]

    worker = spawn("-m", "shim", "-A", APP, "worker", "-P", pool, "-c", 1, env=env)
    scenes = ["leftovers", "commits_and_rollbacks", "each_database", "in_a_test_case"]
    assert spawn("-m", SCENES, *scenes, env=env).wait(150) == 0
    assert "Cannot sweep" not in worker.output()
