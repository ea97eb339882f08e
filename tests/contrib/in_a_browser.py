"""The dashboard in a real browser. `.ci/run` and `tests/browse` run this, and `tests/run` does not."""

import contextlib
import json
import os
import re
import shutil
import signal

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.contrib import hosts, shop
from tests.contrib.web import PAGES, TOKEN
from tests.support.processes import ROOT
from tests.support.rabbitmq import RabbitServer
from tests.support.servers import RedisServer
from tests.support.waiting import wait_until

SHOTS = ROOT / "build" / "screenshots"
SHIM = ("-m", "shim", "-A", "tests.contrib.shop:app")
# With this, pages ask five times as often, and have a fifth of their patience.
HURRY = "{ const wait = setTimeout; window.setTimeout = (call, ms, ...rest) => wait(call, ms / 5, ...rest); }"
STALE = "This page is out of date"

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=os.environ.get("CHROMIUM") or shutil.which("chromium"),
        )


class Visit:
    def __init__(self, page, spawn, url):
        self.page, self.url, self.complaints, self.root = page, url, [], ""
        self.app, self._spawn, self.env = shop.compat_app(url), spawn, {}
        page.on("pageerror", self.complaints.append)
        page.on(
            "console", lambda message: "Content Security" in message.text and self.complaints.append(message)
        )
        page.on(
            "request", lambda request: request.url.startswith(self.root) or self.complaints.append(request)
        )

    def start(self, *argv, **env):
        return self._spawn(*argv, env={"SHOP_URL": self.url, "C_FORCE_ROOT": "1", **self.env, **env})

    def open(self):
        self.server = self.start(
            *SHIM, "dashboard", "--port", 0, "--url-prefix", "ops", SHIM_DASHBOARD_TOKEN=""
        )
        link = re.search(r"http\S+", self.server.wait_for("is at").output())[0]
        self.root, _, self.token = link.partition("?token=")
        self.page.goto(link)
        return self.page

    def work(self, *flags):
        return self.start(
            *SHIM, "worker", "-c", 4, "-Q", "default,email,reports", "-n", "celery@web-1", *flags
        )

    def send(self, task, *args, **options):
        return self.app.tasks[task].apply_async(args, **options)

    def dead(self):
        return sorted(letter.reason.split()[-1] for letter in self.app.native.dead_letters_sync())

    def shoot(self, name, path=None):
        if path is not None:
            self.page.goto(self.root + path)
        self.page.screenshot(path=SHOTS / f"{name}.png", full_page=True)
        assert self.page.evaluate("document.documentElement.scrollWidth <= innerWidth"), f"{name} overflows"

    def shoot_narrow(self, name, path=None):
        self.page.set_viewport_size({"width": 375, "height": 600})
        self.shoot(f"narrow-{name}", path)
        self.page.set_viewport_size({"width": 1280, "height": 600})

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).first.click()


@pytest.fixture
def visit(browser, spawn, redis_url):
    options = {"ignore_https_errors": True, "timezone_id": "Asia/Kolkata"}
    with browser.new_context(viewport={"width": 1280, "height": 600}, **options) as context:
        context.set_default_timeout(60_000)
        yield (visit := Visit(context.new_page(), spawn, redis_url))
    assert visit.complaints == []


def test_empty_then_losing_redis_and_the_server(visit, tmp_path):
    with RedisServer(tmp_path) as redis:
        visit.url = redis.url()
        visit.page.add_init_script(HURRY)
        page = visit.open()
        expect(page.locator("canvas")).to_have_count(3)
        for path in PAGES:
            visit.shoot(f"empty-{path or 'overview'}", path)
        expect(page.get_by_text("No beat is running")).to_be_visible()
        redis.kill()
        expect(page.get_by_text(STALE)).to_contain_text("Redis")
        page.reload()
        expect(page.get_by_text("comes back by itself")).to_be_visible()
        visit.shoot("outage")
        redis.start()
        expect(page.get_by_role("heading", name="Schedules")).to_be_visible()

        visit.server.signal(signal.SIGSTOP)
        expect(page.get_by_text(STALE)).to_contain_text("UTC. The dashboard does not answer")
        visit.shoot("stale")
        visit.server.signal(signal.SIGCONT)
        expect(page.get_by_text(STALE)).to_be_hidden()
        visit.server.kill()
        expect(page.get_by_text(STALE)).to_be_visible()


@pytest.mark.parametrize("scheme", ["http", "https"], ids=["mounted", "behind a TLS proxy"])
def test_signing_in_changing_and_signing_out(visit, tmp_path, scheme):
    page = visit.page
    page.add_init_script(HURRY)
    with contextlib.ExitStack() as stack:
        port, prefix = stack.enter_context(hosts.mounted(visit.app, "/queue")), ""
        if scheme == "https":
            port = stack.enter_context(hosts.tls_proxy(port, prefix := "/ops", tmp_path))
        visit.root = f"{scheme}://127.0.0.1:{port}{prefix}/queue/"
        visit.shoot("sign-in", "")
        page.get_by_label("Token").fill(TOKEN)
        visit.press("Sign in")
        expect(page.locator("canvas")).to_have_count(3)
        visit.send("email.receipt", 1)
        visit.press("Pause")
        expect(page.get_by_text("The queue email is paused, with 1 job waiting")).to_be_visible()
        [cookie] = page.context.cookies()
        assert (cookie["secure"], cookie["path"]) == (scheme == "https", f"{prefix}/queue")
        visit.press("Sign out")
        expect(page.get_by_label("Token")).to_be_visible()
        page.context.add_cookies([cookie])
        assert page.goto(visit.root).status == 401


def test_a_list_moves_around_what_is_focused_or_selected(visit):
    page = visit.page
    page.add_init_script(HURRY)
    with hosts.mounted(visit.app, "/queue") as port:
        visit.root = f"http://127.0.0.1:{port}/queue/"
        mine = visit.send("email.receipt", "mine", countdown=900)
        page.goto(f"{visit.root}jobs?state=scheduled&token={TOKEN}")
        link, rows = page.locator(f"a[title='{mine.id}']"), page.locator("tbody tr")
        page.locator("td.call code").select_text()
        link.focus()
        selected = page.evaluate("getSelection().toString()")
        assert "mine" in selected
        for countdown in (600, 1200):
            visit.send("email.receipt", countdown, countdown=countdown)
        expect(rows).to_contain_text(["600", "mine", "1200"])
        expect(link).to_be_focused()
        assert page.evaluate("getSelection().toString()") == selected

        mine.revoke()
        expect(page.get_by_text("is kept as it was")).to_be_visible()
        expect(page.locator("tr.gone")).to_contain_text("mine")
        page.get_by_label("Text").click()
        expect(rows).to_have_count(2)
        expect(page.get_by_text("is kept as it was")).to_be_hidden()


def test_busy_and_then_every_worker_dead(visit, gate):
    worker = visit.work("--lease", 3)
    report = visit.send("reports.build", gate)
    traffic = visit.start("-m", "tests.contrib.traffic", 0.02)
    page = visit.open()
    # Without a reload, the tiles and the charts both move.
    expect(page.locator(".tile", has_text="Succeeded").locator("strong")).to_have_text(
        re.compile(r"[\d,]{2,}")
    )
    expect(page.locator("[data-chart=succeeded] .u-value").last).to_have_text(re.compile("[1-9]"))
    expect(page.locator("[data-chart=succeeded] .u-value").first).to_contain_text("UTC")
    for path in (*PAGES, f"job?id={report.id}"):
        visit.shoot(f"busy-{(name := path.partition('?')[0] or 'overview')}", path)
        visit.shoot_narrow(name)
    page.on("dialog", lambda dialog: dialog.accept())
    visit.press("Abort")
    expect(page.locator("h1 .badge")).to_have_text("aborted")
    page.add_init_script(HURRY)
    page.get_by_role("link", name="Overview").click()
    traffic.kill()
    worker.kill()
    expect(page.locator("#summary .notice.bad")).to_contain_text("celery@web-1 stopped answering")
    visit.shoot("no-worker")


def test_failing(visit):
    visit.work()
    page, markup = visit.open(), "<img src=x onerror=alert(1)>"
    page.on("dialog", lambda dialog: visit.complaints.append(dialog))
    visit.app.send_task("exports.run", queue="exports")
    for card in ("stolen", "expired", "expired"):
        visit.send("billing.charge", 1, f"declined {card}")
    wait_until(lambda: len(visit.dead()) == 3)
    visit.shoot("failing-overview", "")
    expect(page.get_by_text("no worker reads it")).to_be_visible()
    page.emulate_media(color_scheme="dark")
    visit.shoot("failing-dark", "")
    page.emulate_media(color_scheme="light")
    page.locator(".tile", has_text="Failed").click()
    expect(page.get_by_role("button", name="Replay").first).to_be_visible()
    visit.shoot("failing-failures")
    page.get_by_role("link", name="billing.charge").click()
    visit.shoot("failing-group")
    visit.shoot_narrow("group")

    visit.shoot("failing-dead", "jobs?state=dead&q=stolen")
    page.get_by_label("Text").fill("expired")
    visit.press("Discard all")
    expect(page.locator("h1")).to_have_text("Discard 2 dead letters for good?")
    visit.shoot("confirm")
    visit.shoot_narrow("confirm")
    visit.send("billing.charge", 1, "declined expired later")
    wait_until(lambda: len(visit.dead()) == 4)
    visit.press("Discard 2 dead letters")
    expect(page.get_by_text("Discarded 2 dead letters.")).to_be_visible()
    assert visit.dead() == ["later", "stolen"]

    page.add_init_script(HURRY)
    charge = visit.app.tasks["billing.charge"]
    job = (visit.app.tasks["orders.total"].s([7]) | charge.s(f"declined {markup}")).delay()
    page.get_by_label("Text").fill("onerror")
    visit.press("Search")
    page.locator(f"a[title='{job.id}']").click()
    expect(page.locator("pre.card")).to_contain_text(markup)
    expect(page.get_by_role("link", name="orders.total")).to_be_visible()
    page.locator("summary").click()
    visit.app.native.replay_sync(*visit.app.native.dead_letters_sync())
    expect(page.locator("details")).to_have_count(2)
    expect(page.locator("details[open]")).to_have_count(1)
    visit.shoot("failing-job")
    page.set_viewport_size({"width": 375, "height": 600})
    assert page.locator("td.reason").first.bounding_box()["width"] > 300
    visit.shoot("narrow-failing-job")


def test_migrating_from_rabbitmq(visit, tmp_path):
    with RabbitServer(tmp_path, vhosts=1) as rabbit:
        settings = json.dumps({"broker_url": rabbit.new_url()})
        visit.env = {"SHIM_BRIDGE": "1", "SHIM_URL": visit.url, "SHOP_SETTINGS": settings}
        visit.env["SHIM_ALLOW_DATA_LOSS"] = "1"
        visit.work()
        visit.start("-m", "celery", *SHIM[2:], "worker", "-P", "threads", "-c", 4, "-Q", "default,email")
        visit.start("-m", "tests.contrib.traffic", 0.2)
        visit.page.add_init_script(HURRY)
        page = visit.open()
        expect(page.get_by_text("leave out Celery's side")).to_contain_text("1 live worker")
        visit.shoot("migrating-overview")
        page.get_by_role("link", name="See both sides").click()
        page.get_by_label("Pattern").fill("billing.*")
        page.get_by_label("Where to").first.select_option("50%")
        visit.press("Route")
        expect(page.get_by_text("sends 50% to shim")).to_be_visible()
        menu = page.locator("tr", has_text="orders.total").get_by_label("Where to")
        menu.select_option("10%")
        menu.focus()
        visit.send("billing.charge", 1, "declined")
        expect(page.locator("tr", has_text="billing.charge").locator(".bad")).to_have_count(2)
        expect(menu).to_have_value("10%")
        expect(menu).to_be_focused()
        visit.shoot("migration")
        page.on("dialog", lambda dialog: dialog.accept())
        visit.press("Roll back")
        expect(page.get_by_text("billing.charge (1 task) goes to celery.")).to_be_visible()
        visit.shoot_narrow("migration")
