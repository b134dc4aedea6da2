"""The Celery worker: take a lease, run the core, save."""
