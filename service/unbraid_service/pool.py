"""A few memory-capped processes that read files, write exports and draw reports.

One that crashes, swells or hangs is replaced, and only its own caller hears of it. Calls travel
between our own processes over a private socket pair, as in multiprocessing, with arrays beside
the message so that they are not copied. That is why this is not pebble's pool: to hand over a
400 MB record, that took 2.4 times the CPU time and held it twice in the API's memory.
"""

import asyncio
import contextlib
import os
import pickle
import resource
import socket
import struct
import subprocess
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from redis import RedisError

from unbraid_core.errors import TooLarge, UnbraidError
from unbraid_store import process
from unbraid_store.settings import Settings

Answer = TypeVar("Answer")
SIZE = struct.Struct("!Q")
ADVICE = "Check that the file is not damaged, send a shorter stretch, or use .npy and npz."


class Pool:
    """Processes start when first needed."""

    def __init__(self, settings: Settings, spool: Path) -> None:
        self._settings, self._spool = settings, spool
        self._turns = asyncio.Semaphore(settings.readers)
        self._idle: list[_Member] = []

    async def run(self, function: Callable[..., Answer], *args: Any) -> Answer:
        async with self._turns:
            self._idle = [member for member in self._idle if member.process.poll() is None]
            member = self._idle.pop() if self._idle else _Member(self._settings, self._spool)
            try:
                answer, error = await self._call(member, (function, args))
            except BaseException:
                member.end()
                raise
            self._idle.append(member)
        if error is not None:
            raise error
        return answer

    async def _call(self, member: "_Member", call: object) -> tuple[Any, Exception | None]:
        seconds, memory = self._settings.reader_seconds, self._settings.reader_memory
        try:
            async with asyncio.timeout(seconds):
                await _send(member.socket, call)
                return await _receive(member.socket)
        except TimeoutError:
            raise TooLarge(
                f"This took more than {seconds:g} s to read or write. {ADVICE}"
            ) from None
        except (EOFError, ConnectionError):
            raise TooLarge(
                f"Reading or writing this needed more than {memory.human_readable(True)} of "
                f"memory, or crashed the reader. {ADVICE}"
            ) from None

    def close(self) -> None:
        for member in self._idle:
            member.end()


class _Member:
    def __init__(self, settings: Settings, spool: Path) -> None:
        self.socket, theirs = socket.socketpair()
        self.socket.setblocking(False)
        with theirs:
            numbers = map(str, (os.getpid(), theirs.fileno(), int(settings.reader_memory)))
            own = {"TMPDIR": str(spool), "OPENBLAS_NUM_THREADS": "1", "UNBRAID_API_KEYS": ""}
            # A library in Rust that runs out of memory hangs if it then tries for a backtrace.
            own["RUST_BACKTRACE"] = "0"
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, *numbers],
                pass_fds=[theirs.fileno()],
                env=os.environ | own,
            )

    def end(self) -> None:
        self.process.kill()
        self.socket.close()
        self.process.wait()


async def _send(connection: socket.socket, message: object) -> None:
    loop = asyncio.get_running_loop()
    arrays: list[pickle.PickleBuffer] = []
    parts = [memoryview(pickle.dumps(message, 5, buffer_callback=arrays.append))]
    parts += [array.raw() for array in arrays]
    await loop.sock_sendall(connection, b"".join(map(SIZE.pack, [len(parts), *map(len, parts)])))
    for part in filter(len, parts):
        await loop.sock_sendall(connection, part)


async def _receive(connection: socket.socket) -> Any:
    async def exactly(size: int) -> memoryview:
        whole = left = np.empty(size, np.uint8).data
        while len(left):
            if not (got := await asyncio.get_running_loop().sock_recv_into(connection, left)):
                raise EOFError
            left = left[got:]
        return whole

    (count,) = SIZE.unpack(await exactly(SIZE.size))
    sizes = SIZE.iter_unpack(await exactly(count * SIZE.size))
    message, *arrays = [await exactly(size) for (size,) in sizes]
    return pickle.loads(message, buffers=arrays)


def _outcome(function: Callable[..., Any], args: tuple[Any, ...]) -> tuple[Any, Exception | None]:
    try:
        return function(*args), None
    except MemoryError:
        os._exit(1)
    except (UnbraidError, OSError) as error:
        return None, error
    except RedisError as error:
        return None, RedisError(str(error))
    except Exception:
        return None, RuntimeError(traceback.format_exc())


async def _serve(connection: socket.socket) -> None:
    connection.setblocking(False)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            await _send(connection, _outcome(*await _receive(connection)))


if __name__ == "__main__":
    parent, descriptor, most_memory = map(int, sys.argv[1:])
    process.follow_parent(parent)
    process.log_as_json()
    process.volunteer_for_oom_killer()
    # Not the address space: allocators reserve far more of that than they ever touch.
    with contextlib.suppress(ValueError, OSError):  # a lower cap is already in force
        resource.setrlimit(resource.RLIMIT_DATA, (most_memory, most_memory))
    asyncio.run(_serve(socket.socket(fileno=descriptor)))
