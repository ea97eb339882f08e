import signal

import psutil

from tests.support.processes import keepers_of
from tests.support.waiting import wait_until

NATIVE = "from shim import App\napp = App({url!r})\nprint('version {version}')\n"
COMPAT = "from shim.compat import Celery\napp = Celery(broker={url!r})\n"


def family_of(process):
    return [*psutil.Process(process.pid).children(recursive=True), *keepers_of(process.pid)]


def have_ended(family):
    def is_alive(each):
        try:
            return each.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return wait_until(lambda: not any(map(is_alive, family)))


def test_it_restarts_at_each_change_and_outlasts_a_syntax_error(spawn, redis_url, tmp_path):
    code = tmp_path / "shop.py"
    code.write_text(NATIVE.format(url=redis_url, version=1))
    reloader = spawn("-m", "shim", "-A", "shop", "worker", "--reload", cwd=tmp_path).wait_for("is ready")
    family = family_of(reloader)
    code.write_text("def broken(:\n")
    reloader.wait_for("SyntaxError").wait_for("starts again at the next change")
    code.write_text(NATIVE.format(url=redis_url, version=2))
    reloader.wait_for("version 2").wait_for("is ready", 2)
    family += family_of(reloader)
    reloader.signal_group(signal.SIGINT)
    assert reloader.wait() == 0
    assert "Stopping at once" not in reloader.output()
    assert have_ended(family)


def test_a_killed_reloader_takes_its_worker_along(spawn, redis_url, tmp_path):
    (tmp_path / "shop.py").write_text(COMPAT.format(url=redis_url))
    flags = ("worker", "--reload", "-c", "1", "-l", "info")
    reloader = spawn("-m", "shim", "--workdir", tmp_path, "-A", "shop", *flags).wait_for("ready.")
    family = family_of(reloader)
    assert len(family) >= 3
    reloader.signal(signal.SIGKILL)
    assert have_ended(family)
