"""Learn a structure's baseline from a folder of healthy records, then compare new ones.

    python examples/monitor.py tower records/healthy records/new --condition temperature

Run it again whenever new files come. It learns only once, and a file makes only one job.
"""

import argparse
import os
from pathlib import Path

from unbraid_client import Client, Job


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("name", help="the structure")
    parser.add_argument("healthy", type=Path, help="a folder of records of its healthy state")
    parser.add_argument("new", type=Path, help="a folder of records to compare")
    parser.add_argument("--condition", action="append", default=[], help="a column's name")
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument("--report", type=Path, default=Path("unbraid-report.html"))
    args = parser.parse_args()

    with Client(args.url, os.environ.get("UNBRAID_KEY")) as client:

        def submit(folder: Path, baseline: str | None) -> dict[Path, Job]:
            return {
                path: client.submit(
                    path,
                    baseline=baseline,
                    conditions={column: column for column in args.condition},
                    keep="summary",
                    idempotency_key=f"{args.name}/{folder.name}/{path.name}",
                )
                for path in sorted(folder.iterdir())
            }

        if all(structure.name != args.name for structure in client.baselines.list()):
            jobs = [client.wait(job) for job in submit(args.healthy, None).values()]
            modes = client.baselines.learn(args.name, jobs)["modes"]
            print(f"Learnt {len(modes)} modes from {len(jobs)} records.")

        for path, job in submit(args.new, args.name).items():
            changed = client.result(client.wait(job)).changed
            shifts = ", ".join(f"{mode.mode_id} {mode.frequency_shift:+.2%}" for mode in changed)
            print(f"{path.name}: {shifts or 'no change'}")

        args.report.write_text(client.baselines.report(args.name), "utf-8")
        standing = client.baselines.standing(args.name)
    print(f"The state of {args.name} is {standing.state}. {standing.detail} See {args.report}.")
    return 0 if standing.state == "ok" else 1


if __name__ == "__main__":
    raise SystemExit(main())
