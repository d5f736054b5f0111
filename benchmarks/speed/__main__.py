"""Runs the races, and prints medians, quartiles and ratios."""

import argparse
import os
import tempfile
import time
from pathlib import Path

from benchmarks.speed.races import RACES, Run
from benchmarks.speed.results import Times, spread, verdict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=RACES)
    parser.add_argument("--dir", type=Path, default=Path(), help="on the disk to measure")
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--plot", type=Path, help="an image file to draw the rates in")
    parser.add_argument("--memory", type=Path, default="/dev/shm", help="on a memory file system")
    parser.add_argument("--against", type=Path, help="another checkout, for the race `against`")
    parser.add_argument("--scale", type=float, default=1, help="shrinks turns, for a quick trial")
    options = parser.parse_args()
    if options.against is None and options.only and "against" in options.only:
        parser.error("the race `against` needs --against")
    if options.against and not (options.against / "journal" / "__init__.py").exists():
        parser.error(f"{options.against} is not a checkout of this project")
    # Each contender is a new process, which would compile all that it imports again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    all_times = []
    with tempfile.TemporaryDirectory(prefix=".bench-", dir=options.dir.resolve()) as directory:
        run = Run(Path(directory), options.memory, options.rounds, options.scale, options.against)
        for name in options.only or RACES:
            start = time.monotonic()
            for result in RACES[name](run):
                if isinstance(result, Times):
                    all_times.append(result)
                    print(f"\n{result.title}, microseconds each: median (quartiles)")
                    for contender, sample in result.samples.items():
                        print(f"  {contender:38}{spread(sample, 1e6)}")
                else:
                    print(verdict(result), flush=True)
            print(f"({name} took {time.monotonic() - start:.0f} s)", flush=True)
    if options.plot:
        from benchmarks.speed.plot import draw

        draw([each for each in all_times if each.plotted], options.plot)


if __name__ == "__main__":
    main()
