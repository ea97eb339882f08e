import os

from flask import Flask

from shim.compat import Celery, Task

from .views import blueprint


def create_app():
    app = Flask(__name__)
    url = os.environ["REDIS_URL"]
    app.config.update(CURRENCY="EUR", CELERY={"broker_url": url, "result_backend": url})
    app.register_blueprint(blueprint)

    class InAppContext(Task):
        def __call__(self, *args, **kwargs):
            with app.app_context():
                return self.run(*args, **kwargs)

    celery = app.extensions["celery"] = Celery(app.name, task_cls=InAppContext)
    celery.config_from_object(app.config["CELERY"])
    celery.set_default()
    return app
