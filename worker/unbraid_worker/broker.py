"""The Celery app. Its one message says "take the next job" and carries nothing else."""

import ssl
from typing import Any
from urllib.parse import quote

from celery import Celery
from redis.connection import parse_url

from unbraid_store.connection import WAKE_QUEUE, key


def celery_app(url: str) -> Celery:
    # Celery reads a URL's options in its own way, so it gets what redis-py made of them.
    options = parse_url(url)
    app = Celery("unbraid", set_as_current=False)
    app.conf.update(
        # Celery prefers another program's $CELERY_BROKER_URL to broker_url, but not to these.
        broker_read_url=_broker(options),
        broker_write_url=_broker(options),
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_channel_error_retry=True,
        broker_transport_options={
            # A lost wake-up is sent again by the reaper, so acknowledgements only cost writes.
            "ack_emulation": False,
            "global_keyprefix": key(""),
            "socket_connect_timeout": 3,
        },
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
    if url.startswith("rediss://"):
        # Left alone, Celery would not check the server's certificate.
        given = {name: value for name, value in options.items() if name.startswith("ssl_")}
        app.conf.broker_use_ssl = {"ssl_cert_reqs": ssl.CERT_REQUIRED} | given
    return app


def _broker(options: dict[str, Any]) -> str:
    login = ":".join(quote(options.get(name, ""), safe="") for name in ("username", "password"))
    database = options.get("db", 0)
    if "path" in options:
        return f"redis+socket://{login}@{options['path']}?virtual_host={database}"
    host = options.get("host", "localhost")
    host = f"[{host}]" if ":" in host else host
    return f"redis://{login}@{host}:{options.get('port', 6379)}/{database}"
