import re

from tests.bridge.deployment import PURE, STANDALONE
from tests.bridge.guide import GUIDE, Shell, blocks
from tests.support.processes import ROOT
from tests.support.waiting import wait_until

ROUTE = "shim -A shop route"


def test_module_by_module(site):
    shell, shown = Shell(site), []
    expected_after = {
        "shim -A shop worker -Q celery,reports -l info --pidfile bridged.pid &": ("billing.charge", "celery"),
        "shim -A shop rollout 'shop.billing.*'": ("billing.charge", "shim"),
        f"{ROUTE} 'shop.emails.*' shim": ("emails.welcome", "shim"),
        f"{ROUTE} 'shop.billing.*' celery": ("billing.charge", "celery"),
        "shim -A shop drain": ("billing.charge", "shim"),
        "pip uninstall -y celery": ("emails.welcome", STANDALONE),
    }
    for line, output in shell.follow("module-by-module.md"):
        if line in expected_after:
            task, side = expected_after.pop(line)
            assert shell.side_of(task) == side, line
        if line == f"{ROUTE} '*' celery":
            assert f"* ({len(site.overview()['tasks'])} tasks) goes to celery." in output
        if line == f"{ROUTE} 'shop.billing.*'":
            assert f"Keep Celery's workers for {len(site.overview()['tasks']) - 2} tasks, such as" in output
        if line == ROUTE:
            shown.append(output)
        if line == f"{ROUTE} 'shop.emails.*' --forget":
            shown.append(shell.enter(ROUTE))
    assert not expected_after
    assert "Workers on celery: celery@" in shown[0]
    assert "Every task goes to shim, so Celery's workers may stop" in shown[1]
    assert "The last bridged worker may go" in shown[2]
    assert "The move is done" in shown[3]


def test_all_at_once_and_back(site):
    shell, send = Shell(site), site.console(PURE)
    assert "0 blocked" in "".join(output for _, output in shell.follow("README.md"))
    for line, _ in shell.follow("all-at-once.md"):
        if line == "shim swap .":
            send("charge.apply_async(['eta'], countdown=3600, task_id='eta').id")
            shell.background[0].wait_for("[eta] received")
        if line == "pip uninstall -y celery":
            assert shell.side_of("billing.charge") == STANDALONE
            assert re.search(r"billing.charge +shim +standalone", site.shim("route", mode=STANDALONE))
            wait_until(lambda: site.core().job("eta").status_sync() == "scheduled")
    shell.background[-1].wait_for("[eta] received")
    assert site.waiting_on_shim() == 0
    assert shell.side_of("billing.charge") == "celery"


def test_a_task_is_rewritten_while_its_jobs_wait(new_site):
    site = new_site(include=["shop.pricing", "shop.emails"])
    site.swap_all()
    before, after, _ = blocks("native-tasks.md", "python")
    (site.code / "shop" / "pricing.py").write_text(before)
    old = site.console(STANDALONE)
    old("from shop.pricing import total\nwaiting = (total.s(250, 4) | receipt.s('next')).delay()\nNone")

    (site.code / "shop" / "pricing.py").write_text(after)
    site.worker("shim", mode=STANDALONE)
    assert old("waiting.get(60)") == [1000, STANDALONE]
    source = "from shop.pricing import total; print(total.enqueue_sync(250, 2).result_sync(60))"
    assert site.python(source, mode=STANDALONE).strip() == "500"


def test_troubleshooting(site):
    site.swap("celery")
    shell = Shell(site)
    shell.enter("export SHIM_BRIDGE=1")
    assert all("shop.billing.charge" in output for _, output in shell.follow("troubleshooting.md"))


def test_each_message_in_troubleshooting_is_one_that_shim_gives():
    source = re.sub(r'"\s+f?"', "", "".join(path.read_text() for path in ROOT.glob("shim/**/*.py")))
    table = (GUIDE / "troubleshooting.md").read_text().partition("|---|---|---|\n")[2].partition("\n\n")[0]
    quoted = [row.split("|")[1].strip() for row in table.splitlines() if not row.startswith("| The same")]
    assert len(quoted) > 5
    assert [message for message in quoted if message not in source] == []
