import re

import httpx
import pytest
from starlette.applications import Starlette
from starlette.testclient import TestClient

from shim import ConfigError
from shim.contrib.dashboard import dashboard
from tests.contrib import shop
from tests.contrib.web import BEARER, PAGES, TOKEN, form_of, operator, press, stranger


@pytest.fixture
def app(idle):
    idle.tasks["email.receipt"].delay(1)
    return idle


def is_paused(app):
    return app.native.queue_sizes_sync()["email"].paused


def test_nothing_is_served_without_the_token(app):
    client = stranger(app)
    for path in (*PAGES, "job?id=1", "migration", "metrics", "?token=wrong", "?token="):
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer "}):
            response = client.get(f"/{path}", headers=headers)
            assert response.status_code == 401 and "email" not in response.text
    for action in ("pause", "abort", "dead", "route", "login"):
        assert client.post(f"/{action}", data={"queue": "email", "action": "pause"}).status_code == 401
    assert not is_paused(app) and not client.cookies


def test_the_token_opens_a_session_and_leaves_the_address(app):
    client = stranger(app)
    response = client.get(f"/jobs?state=queued&token={TOKEN}")
    assert str(response.url).endswith("/jobs?state=queued") and "email.receipt" in response.text
    cookie = response.history[0].headers["set-cookie"]
    assert "HttpOnly" in cookie and TOKEN not in cookie + response.text
    assert press(client, "/", "Sign out").status_code == 401


def test_a_cookie_is_refused_everywhere_after_signing_out(app, redis_url):
    leaver, stayer, replica = operator(app), operator(app), stranger(shop.compat_app(redis_url))
    [(name, value)] = leaver.cookies.items()
    url, fields = form_of(leaver.get("/"), "Pause")
    # Base64 padding spells the same signature another way.
    copies = [{"Cookie": f"{name}={value}{padding}"} for padding in ("", "=")]
    assert [replica.get("/", headers=copy).status_code for copy in copies] == [200, 200]
    press(leaver, "/", "Sign out")
    for client in (leaver, replica, stranger(shop.compat_app(redis_url))):
        for copy in copies:
            assert {client.get(path, headers=copy).status_code for path in ("/", "/metrics")} == {401}
            assert client.post(url, data=fields, headers=copy).status_code == 401
    assert not is_paused(app) and stayer.get("/").status_code == 200


def test_a_session_outlives_a_restart_but_not_a_new_token(app):
    cookies = operator(app).cookies
    for token, status in ((TOKEN, 200), ("another-long-token", 401)):
        client = stranger(app, token=token)
        client.cookies = cookies
        assert client.get("/").status_code == status
    forged = {"Cookie": "; ".join(f"{name}=x{value}" for name, value in cookies.items())}
    assert stranger(app).get("/", headers=forged).status_code == 401


@pytest.mark.parametrize("token", [None, "", "short", " " * 20])
def test_it_will_not_start_without_a_good_token(app, monkeypatch, token):
    monkeypatch.delenv("SHIM_DASHBOARD_TOKEN", raising=False)
    with pytest.raises(ConfigError, match="SHIM_DASHBOARD_TOKEN"):
        dashboard(app, token=token)


def test_the_token_may_come_from_the_environment(app, monkeypatch):
    monkeypatch.setenv("SHIM_DASHBOARD_TOKEN", f"{TOKEN}\n")
    assert TestClient(dashboard(app)).get("/", headers=BEARER).status_code == 200


@pytest.mark.parametrize("visit", [operator, lambda app: stranger(app, token=False)])
def test_a_change_needs_a_post_from_the_dashboards_own_page(app, visit):
    client = visit(app)
    url, fields = form_of(client.get("/"), "Pause")
    someone_elses = form_of(visit(app).get("/"), "Pause")[1]
    assert client.get(url, params=fields).status_code == 405
    for csrf in ("", "é", someone_elses["csrf"]):
        assert client.post(url, data={**fields, "csrf": csrf}).status_code == 403
    for site in ("cross-site", "same-site"):
        assert client.post(url, data=fields, headers={"Sec-Fetch-Site": site}).status_code == 403
    assert not is_paused(app)
    assert "Paused email." in client.post(url, data=fields).text and is_paused(app)


def test_a_script_needs_only_the_bearer_token(app):
    client = stranger(app)
    assert client.post("/pause", data={"queue": "email"}, headers=BEARER).status_code == 400
    client.post("/pause", data={"queue": "email", "action": "pause"}, headers=BEARER)
    assert is_paused(app)


def test_read_only_has_no_controls_and_refuses_changes(app):
    client = operator(app, read_only=True)
    assert "Pause" not in client.get("/").text
    assert (
        client.post("/pause", data={"queue": "email", "action": "pause"}, headers=BEARER).status_code == 403
    )
    assert not is_paused(app)


@pytest.mark.parametrize("back", ["https://example.com/", "//example.com", "./\\example.com", "./?a\r\nX: y"])
def test_it_redirects_only_to_itself(app, back):
    response = stranger(app).post("/login", data={"token": TOKEN, "back": back}, follow_redirects=False)
    assert response.headers["location"] == "./"


def test_an_oversized_form_is_refused(app):
    assert stranger(app).post("/login", data={"token": "x" * 100_000}).status_code == 413


def test_it_mounts_under_a_prefix_and_loads_nothing_from_elsewhere(app):
    host = Starlette()
    host.mount("/ops/queue", dashboard(app, token=TOKEN))
    client = TestClient(host)
    assert client.get(f"/ops/queue?token={TOKEN}").url.path == "/ops/queue/"
    for path in (*PAGES, "no/such/page"):
        page = client.get(f"/ops/queue/{path}")
        assert "default-src 'none'" in page.headers["content-security-policy"]
        for target in set(re.findall(r'(?:href|src)="([^"]*)"', page.text)):
            url = page.url.join(target.replace("&amp;", "&"))
            assert str(url).startswith("http://testserver/ops/queue/") and client.get(url).status_code == 200
    assert press(client, "/ops/queue/", "Pause").url.path == "/ops/queue/" and is_paused(app)
    assert [cookie.path for cookie in client.cookies.jar] == ["/ops/queue"]


def serve(spawn, url, *flags, token=""):
    env = {"SHOP_URL": url, "SHIM_DASHBOARD_TOKEN": token}
    server = spawn("-m", "shim", "-A", "tests.contrib.shop:native", "dashboard", "--port", 0, *flags, env=env)
    return server, re.search(r"http\S+", server.wait_for("The dashboard is at").output())[0]


def test_the_command_binds_to_loopback_and_prints_a_new_token(spawn, redis_url, idle, command):
    _, link = serve(spawn, redis_url, "--url-prefix", "flower/")
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/flower/\?token=[\w-]{40,}", link)
    with httpx.Client(follow_redirects=True, timeout=60, trust_env=False) as client:
        assert client.get(link.partition("?")[0]).status_code == 401
        assert "Throughput" in client.get(link).text
    taken = command(idle, "dashboard", "--port", httpx.URL(link).port)
    assert taken.code == 1 and "Change --host or --port" in taken.err


def test_without_a_token_it_answers_only_to_its_own_names(spawn, redis_url):
    server, link = serve(spawn, redis_url, "--no-token", "--allow-host", "queue.example", token=TOKEN)
    with httpx.Client(timeout=60, trust_env=False) as client:
        hosts = ("localhost", "queue.example", "other.example")
        assert [client.get(link, headers={"Host": host}).status_code for host in hosts] == [200, 200, 400]
    assert TOKEN not in server.output()
