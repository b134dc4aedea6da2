"""The API under `unbraid serve`: python -m unbraid_service PARENT_PID SOCKET_FD SPOOL."""

import contextlib
import gc
import os
import resource
import shutil
import socket
import sys
from pathlib import Path

import uvicorn

from unbraid_service import parsing
from unbraid_service.app import create_app
from unbraid_service.context import Context
from unbraid_store import process, settings


def serve(listener: socket.socket, spool: Path) -> None:
    process.log_as_json()
    for left in spool.iterdir():  # by an API that was killed
        (shutil.rmtree if left.is_dir() else os.unlink)(left)
    with contextlib.suppress(OSError):  # a full disk must not keep results from being fetched
        parsing.warm_up(spool)
    # Each waiting caller holds a descriptor, and the usual soft limit is 1,024.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    context = Context(settings.load(), spool)

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            context.waiter.close()
            await super().shutdown(sockets)

    config = uvicorn.Config(
        context.refusals.watch(create_app(context)),
        interface="asgi3",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws="none",
        # Longer than clients and proxies keep an idle connection, so that they close first.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=5,
    )
    gc.freeze()
    Server(config).run([listener])


if __name__ == "__main__":
    process.follow_parent(int(sys.argv[1]))
    serve(socket.socket(fileno=int(sys.argv[2])), Path(sys.argv[3]))
