from datetime import timedelta

import pytest

from shim.compat import Celery
from shim.compat.canvas._runtime import reservations


@pytest.mark.parametrize(
    ("settings", "hours"),
    [
        ({}, 24),
        ({"result_expires": timedelta(days=3)}, 72),
        ({"result_expires": 60}, 1),
        ({"result_expires": None}, 720),
        ({"result_chord_expires": 7200}, 2),
    ],
)
def test_a_lazy_member_is_awaited_for_as_long_as_results_are_kept(settings, hours):
    app = Celery(set_as_current=False)
    app.conf.update(settings)
    assert reservations.patience_of(app) == hours * 3600
