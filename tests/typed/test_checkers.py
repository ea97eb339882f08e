import pytest

from tests.typed.checkers import CHECKERS, PLUGIN, marked, rejected_by


@pytest.mark.parametrize("checker", CHECKERS)
def test_it_rejects_every_wrong_call_and_no_other(checker):
    wrong = marked("wrong") | (marked("wrong to the plugin") if checker == PLUGIN else set())
    rejected = rejected_by(checker)
    assert {line: message for line, message in rejected.items() if line not in wrong} == {}
    assert wrong - rejected.keys() == set()
