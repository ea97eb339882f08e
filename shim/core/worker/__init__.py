"""Workers: claiming, running and settling jobs."""
