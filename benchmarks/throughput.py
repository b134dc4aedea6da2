"""What the service itself costs: requests and small jobs a second, and a large record's trip.

    python -m benchmarks.throughput [--requests 3000] [--jobs 200] [--samples 4000000]

The load comes from this process, so it shares the machine's cores with the service.
"""

import argparse
import asyncio
import io
import statistics
import time
from datetime import datetime

import httpx
import numpy as np

from unbraid_cli.launch import temporary_service
from unbraid_core import simulation

CALLERS = 16
WAIT = {"Prefer": "wait=60"}


def submission(http: httpx.Client, samples: int, model: str) -> httpx.Request:
    np.save(file := io.BytesIO(), simulation.building(samples=samples).signals.T.copy())
    files = {"file": ("record.npy", file.getvalue())}
    request = http.build_request("POST", "/separate", files=files, data={"model": model})
    request.read()
    return request


async def per_second(request: httpx.Request, count: int, status: int) -> float:
    """Bare sockets, since an HTTP library would take more of the cores than the API does."""
    head = [b"%s %s HTTP/1.1" % (request.method.encode(), request.url.raw_path)]
    head += [b"%s: %s" % pair for pair in request.headers.raw]
    message, turns = b"\r\n".join([*head, b"", request.read()]), iter(range(count))

    async def caller() -> None:
        reader, writer = await asyncio.open_connection(request.url.host, request.url.port)
        for _ in turns:
            writer.write(message)
            answer = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(answer.split(b"content-length:")[1].split()[0]))
            assert int(answer.split()[1]) == status, body
        writer.close()

    began = time.perf_counter()
    await asyncio.gather(*(caller() for _ in range(CALLERS)))
    return count / (time.perf_counter() - began)


def submissions(count: int) -> None:
    with temporary_service(workers=0) as http:
        body = {"signals": simulation.building(samples=200).signals.tolist()}
        as_json = http.build_request("POST", "/separate", json=body)
        for name, request in (("JSON", as_json), (".npy", submission(http, 200, "{}"))):
            rate = asyncio.run(per_second(request, count, 202))
            print(f"submissions a second, 200 x 2 as {name}  {rate:8.0f}")


def overhead(http: httpx.Client, request: httpx.Request, repeats: int) -> float:
    """Median seconds from sending a record to hearing that it ended, less the fit itself."""
    request.headers.update(WAIT)
    extra = []
    for _ in range(repeats):
        began = time.perf_counter()
        job = http.send(request).raise_for_status().json()
        extra.append(time.perf_counter() - began - job["summary"]["diagnostics"]["seconds"])
    return statistics.median(extra)


def job_rate(http: httpx.Client, count: int) -> float:
    asyncio.run(per_second(submission(http, 1000, '{"sources": 2}'), count, 202))
    listed = http.get("/jobs", params={"limit": count}).json()["jobs"]
    jobs = [wait_for(http, job) for job in listed]
    assert all(job["status"] == "succeeded" for job in jobs)
    began = min(datetime.fromisoformat(job["started_at"]) for job in jobs)
    ended = max(datetime.fromisoformat(job["finished_at"]) for job in jobs)
    return count / (ended - began).total_seconds()


def wait_for(http: httpx.Client, job: dict) -> dict:
    while job["finished_at"] is None:
        job = http.get(f"/jobs/{job['id']}", headers=WAIT).json()
    return job


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=3000, help="at most 5,000")
    parser.add_argument("--jobs", type=int, default=200, help="at most 500")
    parser.add_argument("--samples", type=int, default=4_000_000)
    options = parser.parse_args()

    submissions(options.requests)
    with temporary_service(workers=1) as http:
        alone = job_rate(http, options.jobs)
        job = http.get("/jobs", params={"limit": 1}).json()["jobs"][0]
        read = http.build_request("GET", f"/jobs/{job['id']}")
        reads = asyncio.run(per_second(read, 5 * options.requests, 200))
        print(f"status reads a second, with summary    {reads:8.0f}")
        for samples, repeats in ((200, 50), (options.samples, 3)):
            seconds = overhead(http, submission(http, samples, '{"method": "pca"}'), repeats)
            print(f"ms beyond the fit, {f'{samples:,} x 2':<20}{1000 * seconds:8.1f}")
    print(f"jobs a second, 1,000 x 2, one worker   {alone:8.1f}")
    with temporary_service(workers=2) as http:
        paired = job_rate(http, options.jobs)
    print(f"jobs a second, 1,000 x 2, two workers  {paired:8.1f}  ({paired / alone:.2f} times)")


if __name__ == "__main__":
    main()
