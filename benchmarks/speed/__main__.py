"""Every feature through every interface, beside a peer or a baseline, and at ten times the size.

python -m benchmarks.speed [fits] [large] [features] [interfaces] [files] [--records FOLDER]

`fits` and `large` need only `core`, and take `--device`.
"""

import argparse
import time
from pathlib import Path

from benchmarks.speed import fits, large

SECTIONS = ("fits", "large", "features", "interfaces", "files")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=SECTIONS, metavar="|".join(SECTIONS))
    parser.add_argument("--only", default="", help="a pattern for the fits' names")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--alone", action="store_true", help="without the peers")
    parser.add_argument("--records", type=Path, help="real ones, as benchmarks.modes takes them")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {unknown.pop()}")
    if "fits" in options.sections:
        fits.run(options.only, options.device, options.alone)
    if "large" in options.sections:
        large.run(options.device)
    if "features" in options.sections:
        from benchmarks.speed import features

        features.run(options.records)
    if "interfaces" in options.sections:
        from benchmarks.speed import interfaces

        interfaces.run()
    if "files" in options.sections:
        from benchmarks import files

        print("\n## Files: megabytes, the bare library's seconds, ours, and their ratio\n")
        for name in files.WRITERS:
            for samples in (
                (2000, 20_000) if name.endswith((".xlsx", ".uff")) else (20_000, 200_000)
            ):
                files.time_reading(name, samples, time.perf_counter)


if __name__ == "__main__":
    main()
