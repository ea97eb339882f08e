import pytest

from shim.compat import Celery


@pytest.fixture
def make_app():
    def make(backend, broker="memory://", **settings):
        app = Celery(broker=broker, backend=backend, set_as_current=False)
        app.conf.update(settings)
        return app

    return make
