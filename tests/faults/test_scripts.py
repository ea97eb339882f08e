import os

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.faults.machine import Scripts


def test_every_job_is_in_exactly_one_state_and_no_key_outlives_them(new_server):
    server = new_server()
    run_state_machine_as_test(
        seed(int(os.environ.get("FAULTS_SEED", 1)))(lambda: Scripts(server)),
        settings=settings(
            max_examples=int(os.environ.get("FAULTS_EXAMPLES", 50)),
            stateful_step_count=60,
            deadline=None,
            database=None,
            phases=[Phase.generate],  # Shrinking a failure outlasts the timeout, which then hides it.
            suppress_health_check=list(HealthCheck),
        ),
    )
