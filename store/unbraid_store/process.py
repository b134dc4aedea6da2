"""What every process of the service does at its start: JSON logs, and a tie to its parent."""

import contextlib
import json
import logging
import os
import threading
import time
from datetime import UTC, datetime
from pathlib import Path

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "color_message", "data"}


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
        }
        line |= {name: value for name, value in vars(record).items() if name not in _STANDARD}
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


def log_as_json() -> None:
    """One object a line on stderr: our own events, and only warnings from libraries."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("unbraid").setLevel(logging.INFO)
    logging.captureWarnings(True)


def follow_parent(parent: int) -> None:
    """End this process when `parent` ends, however that happens."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.25)
        os._exit(1)

    threading.Thread(target=watch, daemon=True, name="parent").start()


def volunteer_for_oom_killer() -> None:
    """When memory runs out, Linux should end this process and spare Redis and the API."""
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
