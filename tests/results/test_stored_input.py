"""Whoever can write to the backend must not be able to run code in a reader."""

import sys
import types
import zlib

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st
from kombu.exceptions import ContentDisallowed, DecodeError

from shim.compat import Celery
from shim.compat.exceptions import SecurityError
from shim.compat.translate import bodies

backend = Celery(backend="cache+memory://", set_as_current=False).backend


def rebuilt(module, name, *args):
    return backend.exception_to_python({"exc_module": module, "exc_type": name, "exc_message": args})


def test_a_stored_exception_imports_nothing(tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("class Error(Exception): pass")
    monkeypatch.syspath_prepend(tmp_path)
    assert repr(rebuilt("planted", "Error", 1)) == "Error(1)"
    assert "planted" not in sys.modules


def test_a_stored_exception_runs_no_lazy_attribute(monkeypatch):
    touched = []

    class Holder:
        trap = property(touched.append)

    module = types.ModuleType("lazy")
    module.__getattr__, module.holder = touched.append, Holder()
    monkeypatch.setitem(sys.modules, "lazy", module)
    assert type(rebuilt("lazy", "Anything")).__name__ == "Anything"
    with pytest.raises(SecurityError):
        rebuilt("lazy", "holder.trap")
    assert not touched


def test_a_stored_class_that_is_no_exception_is_not_built(tmp_path):
    with pytest.raises(SecurityError):
        rebuilt("io", "FileIO", str(tmp_path / "made"), "w")
    assert not (tmp_path / "made").exists()


def test_a_compressed_result_has_a_limit(monkeypatch):
    monkeypatch.setattr(bodies, "MAX_BODY_BYTES", 1000)
    with pytest.raises(DecodeError, match="limit"):
        backend.decode(b"\0celery-compressed\0application/x-gzip\0" + zlib.compress(b" " * 2000))


def test_a_task_id_stays_inside_the_results_folder(make_app, tmp_path):
    folder = tmp_path / "results"
    folder.mkdir()
    files = make_app(f"file://{folder}").backend
    files.mark_as_done("a/../../b", 1)
    assert files.get_result("a/../../b") == 1
    assert list(tmp_path.iterdir()) == [folder]


values = st.recursive(
    st.none() | st.integers() | st.text(), lambda inner: st.lists(inner, max_size=3), max_leaves=5
)
errors = st.fixed_dictionaries(
    {"exc_type": values | st.sampled_from(["OSError", "UnicodeDecodeError", "ExceptionGroup", "int"])},
    optional={"exc_module": values | st.just("builtins"), "exc_message": values},
)
records = st.fixed_dictionaries(
    {}, optional={"status": values | st.just("FAILURE"), "result": values | errors}
)


@seed(1)
@settings(deadline=None, suppress_health_check=[HealthCheck.too_slow])
@given(
    st.binary()
    | st.binary().map(b"\0celery-compressed\0".__add__)
    | (values | records | errors.map(lambda error: {"status": "FAILURE", "result": error})).map(
        backend.encode
    )
)
def test_any_stored_value_is_a_result_or_a_typed_error(stored):
    try:
        meta = backend.decode_result(stored)
    except (ContentDisallowed, DecodeError, SecurityError):
        return
    assert isinstance(meta["status"], str)
    assert "result" in meta
