"""The Celery worker: it announces its machine, and supervises one trainer process per attempt."""
