from reports import create_app

celery = create_app().extensions["celery"]
