"""The fork server and the trainer process. They know rlcore, and nothing of Django, Celery or Redis."""
