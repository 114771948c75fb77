"""The Django project: the database, the run life-cycle, the scheduler, the pages and the API."""
