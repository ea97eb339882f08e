"""Where the two APIs meet: typed calls on a Celery task, and Celery's calls on a native one."""
