"""Which action follows from each fate. The parity suite shows that workers carry the actions out."""

from types import SimpleNamespace

import pytest

from shim.core.model.delivery import Fate
from shim.interop.policy import Action, decide

NOW = 100.0


def task(acks_late=False, reject_on_worker_lost=False, retry_on_worker_lost=False):
    return SimpleNamespace(**locals())


def action(fate, options, *, expires_at=None, is_readable=True, is_native=False, has_saved=False, detail=""):
    delivery = SimpleNamespace(fate=fate, expires_at=expires_at, detail=detail)
    return decide(
        delivery, options, is_readable=is_readable, is_native=is_native, now=NOW, has_saved=has_saved
    )


@pytest.mark.parametrize(
    ("options", "fates_that_run"),
    [
        (task(), {Fate.FRESH}),
        (task(reject_on_worker_lost=True), {Fate.FRESH}),
        (task(acks_late=True), {Fate.FRESH, Fate.LOST, Fate.STOPPED}),
        (task(True, True), {Fate.FRESH, Fate.LOST, Fate.STOPPED, Fate.CRASHED}),
        (task(True, True, True), {Fate.FRESH, Fate.LOST, Fate.STOPPED}),
    ],
)
def test_only_a_late_acknowledgement_lets_a_call_run_again(options, fates_that_run):
    assert {fate for fate in Fate if action(fate, options) is Action.RUN} == fates_that_run


def test_a_call_that_has_saved_resumes_however_it_is_acknowledged():
    resuming = {fate for fate in Fate if action(fate, task(), has_saved=True) is Action.RUN}
    assert resuming == {Fate.FRESH, Fate.LOST, Fate.STOPPED, Fate.CRASHED}


def test_a_call_that_handed_itself_back_goes_on_past_its_expiry():
    assert action(Fate.STOPPED, task(), expires_at=NOW, has_saved=True, detail="checkpoint") is Action.RUN


def test_a_recovered_call_does_not_run_once_it_has_expired():
    actions = [action(Fate.LOST, task(acks_late=True), expires_at=at) for at in (NOW, NOW + 1)]
    assert actions == [Action.EXPIRE, Action.RUN]


@pytest.mark.parametrize("options", [task(), None])
@pytest.mark.parametrize("is_readable", [True, False])
def test_a_decided_ending_needs_neither_the_task_nor_the_body(options, is_readable):
    fates = Fate.RECORDED, Fate.ABORTED, Fate.TERMINATED, Fate.EXPIRED
    actions = [action(fate, options, is_readable=is_readable) for fate in fates]
    assert actions == [Action.RESUME, *[Action.REVOKE] * 3]


def test_only_a_worker_that_has_the_task_refuses_an_unreadable_call():
    assert action(Fate.FRESH, task(), is_readable=False) is Action.REFUSE
    assert action(Fate.FRESH, None, is_readable=False, is_native=True) is Action.WAIT_FOR_TASK
    assert action(Fate.FRESH, None, is_native=True) is Action.RUN_AS_NATIVE
