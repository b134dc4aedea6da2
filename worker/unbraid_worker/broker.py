"""The Celery app. Its one message says "take the next job" and carries nothing else."""

import ssl
from urllib.parse import parse_qs, urlsplit

from celery import Celery

from unbraid_store.connection import WAKE_QUEUE


def celery_app(url: str) -> Celery:
    app = Celery("unbraid", set_as_current=False)
    app.conf.update(
        # Celery prefers another program's $CELERY_BROKER_URL to broker_url, but not to these.
        broker_read_url=_broker(url),
        broker_write_url=_broker(url),
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_channel_error_retry=True,
        # A lost wake-up is sent again by the reaper, so acknowledgements would only cost writes.
        broker_transport_options={"ack_emulation": False, "socket_connect_timeout": 3},
        accept_content=["json"],
        task_default_queue=WAKE_QUEUE,
        task_ignore_result=True,
        worker_concurrency=1,
        worker_disable_prefetch=True,
        worker_prefetch_multiplier=1,
        worker_enable_prefetch_count_reduction=False,
        worker_enable_remote_control=False,
        worker_pool_start_method="spawn",  # CUDA cannot fork
        worker_proc_alive_timeout=300,
    )
    if url.startswith("rediss://") and "ssl_cert_reqs" not in url:
        # Left alone, Celery would not check the server's certificate.
        app.conf.broker_use_ssl = {"ssl_cert_reqs": ssl.CERT_REQUIRED}
    return app


def _broker(url: str) -> str:
    """Celery has its own spelling for a Unix socket."""
    parts = urlsplit(url)
    if parts.scheme != "unix":
        return url
    database = parse_qs(parts.query).get("db", ["0"])[0]
    return f"redis+socket://{parts.netloc}{parts.path}?virtual_host={database}"
