"""A queue with one slot on each side runs one call at a time."""

from shim.bridge.ops import routes
from tests.bridge.deployment import ready
from tests.support.waiting import wait_until

SPANS = """
import os, time
from shop.books import books
from shop.celery import app

@app.task(name="span")
def span(seconds=0.05):
    books().rpush("spans", "in " + os.environ["SHOP_SIDE"])
    time.sleep(seconds)
    books().rpush("spans", "out")
"""


def test_the_sides_take_turns(site):
    site.swap("celery")
    (site.code / "spans.py").write_text(SPANS)
    workers = [site.start_worker(program, "-c", "1", "-I", "spans") for program in ("celery", "shim")]
    site.core().store.run(routes.put("span", 50))
    ask = site.console()
    for worker in workers:
        ready(worker)
    ask("[app.send_task('span', task_id=f'call{n}').id for n in range(20)]")
    wait_until(lambda: site.books.llen("spans") == 40)
    spans = site.books.lrange("spans", 0, -1)
    assert (set(spans[::2]), set(spans[1::2])) == ({"in celery", "in shim"}, {"out"})
