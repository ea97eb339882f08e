"""A replayed dead letter goes where its task's route now says."""

from collections.abc import Sequence

from shim.bridge.ops import broker, presence, rollback, routes
from shim.compat._mode import select
from shim.core.interface.queue import DeadLetter, dead_letters
from shim.interop import messages
from shim.interop.protocols import CeleryApp


def replay(app: CeleryApp, letters: Sequence[DeadLetter]) -> tuple[int, int]:
    """Return how many went to shim, and how many to Celery."""
    run = app.native.store.run
    leaving = _routed_to_celery(app, dead_letters.checked(letters))
    exported = 0
    if leaving:
        with broker.connect(app):  # Nothing may leave for a broker that is down.
            exported = run(
                dead_letters.replay([each for each in letters if each.key in leaving], export=True)
            )
        rollback.finish_interrupted(app)
    return run(dead_letters.replay([each for each in letters if each.key not in leaving])), exported


def _routed_to_celery(app: CeleryApp, letters: Sequence[DeadLetter]) -> set[bytes]:
    run = app.native.store.run
    table = run(routes.read())
    names = {
        each.name for each in letters if each.name in table.tasks and table.share(each.name).percent < 100
    }
    if not names:
        return set()
    workers = [*run(presence.shim_workers()), *run(presence.celery_workers())]
    if not select.is_bridged() and all(worker.mode == "standalone" for worker in workers):
        return set()  # The routes are what is left of a move that has ended.
    # A search's letters come without their jobs.
    unread = {each.name for each in letters if each.name in names and not each.delivery}
    whole = [*letters, *(each for name in unread for each in run(dead_letters.letters(name=name)))]
    found = [
        (each.key, job)
        for each in whole
        if each.name in names and (job := each.delivery) and job.kind == messages.KIND and not job.member_of
    ]
    # A payload that hides something is not in its letter, so only a whole route can be told for it.
    return {
        key
        for key, job in found
        if rollback.belongs_to_celery(job, table)
        or (job.payload.startswith(dead_letters.LAPSED) and not table.share(job.name).percent)
    } & {each.key for each in letters}
