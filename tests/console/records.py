"""A file to drop, and structures whose records are frequencies, so that no history needs a fit."""

import io
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import numpy as np

from tests.service.stored_formats import beam

START = datetime(2025, 1, 1, 12, tzinfo=UTC)
HERTZ = np.array([2.0, 6.0])


def table(name="a.csv", columns=("roof", "floor"), rate=20, seed=1):
    """A beam's two modes as a CSV file, which has a time column only with `rate`."""
    signals = beam(seed).signals
    rows = np.resize(signals, (len(columns), 1500)) * np.arange(1, len(columns) + 1)[:, None]
    rows += 0.01 * np.random.default_rng(0).normal(size=rows.shape)
    if rate:
        rows, columns = np.vstack([np.arange(1500) / rate, rows]), ("time", *columns)
    np.savetxt(text := io.StringIO(), rows.T, "%.6g", ",", header=",".join(columns), comments="")
    return name, text.getvalue()


def rows(days, shift=0.0):
    """A record at noon of each day. Warmth lowers both modes, and `shift` moves the second."""
    found = []
    for day in days:
        rng = np.random.default_rng(abs(day))
        warmth = 10 - 12 * np.cos(2 * np.pi * day / 365) + rng.normal(0, 3)
        moved = 1 - 0.001 * warmth + rng.uniform(-0.001, 0.001, 2) + [0, shift]
        found.append(
            {
                "recorded_at": (START + timedelta(days=day)).isoformat(),
                "frequencies": (HERTZ * moved).tolist(),
                "conditions": {"temperature": round(warmth, 1)},
            }
        )
    return found


def path(name):
    return f"/baselines/{quote(name, safe='')}"


def observed(service, name, history=(), **settings):
    """A baseline from the year before START, and then its history."""
    body = {"observations": rows(range(-360, 0, 12)), **settings}
    service.http.put(path(name), json=body).raise_for_status()
    if history:
        observe(service, name, history)


def observe(service, name, history):
    service.http.post(
        f"{path(name)}/observations", json={"observations": history}
    ).raise_for_status()


def as_csv(records):
    lines = [
        ",".join(
            map(str, [each["recorded_at"], *each["frequencies"], *each["conditions"].values()])
        )
        for each in records
    ]
    return "\n".join(["time,f1,f2,temperature", *lines])
