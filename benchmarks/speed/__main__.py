"""Measures speed and memory on the local stack. docs/benchmarks.md gives the method.

python -m benchmarks.speed FOLDER [--only NAME] [--quick] [--profile]
"""

import argparse
import sys
import time
import traceback
from pathlib import Path

from benchmarks.speed import chart
from benchmarks.speed.bench import Bench, set_up
from benchmarks.speed.dialogue import Crowd
from benchmarks.speed.guide import sizing_guide
from benchmarks.speed.report import Result, table, this_machine
from benchmarks.speed.scenarios import SCENARIOS


def main() -> None:
    args = _arguments()
    # Neither a small scale nor a run under the profiler may replace a real result.
    output = args.output or Path(
        "build/speed-trial" if args.quick or args.profile else "build/speed"
    )
    names = args.only or list(SCENARIOS)
    if not args.report:
        args.folder = args.folder.absolute()
        with set_up(args.folder, output, quick=args.quick, profiles=args.profile) as bench:
            for name in names:
                _run(bench, name)
    paths = {name: output / f"{name}.json" for name in SCENARIOS}
    saved = {name: Result.load(path) for name, path in paths.items() if path.exists()}
    print(_page({name: saved[name] for name in names if name in saved}))
    if saved:
        (output / "results.md").write_text(_page(saved) + "\n")
    if curves := {
        k: v for each in saved.values() for k, v in each.figures.get("curves", {}).items()
    }:
        chart.draw(curves, output / "latency.png")
    if failed := [name for name in names if name not in saved]:
        sys.exit(f"No result from: {', '.join(failed)}.")


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.speed", description=__doc__.split("\n")[0]
    )
    add = parser.add_argument
    add("folder", type=Path, help="holds service_* and recall_* dialogue, English and Chinese")
    add("--only", nargs="+", action="extend", choices=SCENARIOS, help="the scenarios to run")
    add("--quick", action="store_true", help="a small scale, for tuning")
    add("--profile", action="store_true", help="record the sessions role with py-spy")
    add("--report", action="store_true", help="run nothing, and print the saved results")
    add("--output", type=Path, help="default: build/speed, or build/speed-trial")
    args = parser.parse_args()
    if not args.report:
        list(Crowd(args.folder.absolute(), "check", 2, 0).live(0, 2))  # Refuses a wrong folder now.
    return args


def _run(bench: Bench, name: str) -> None:
    """A scenario that fails leaves no result, and does not cost the others theirs."""
    bench.scenario, started, path = name, time.monotonic(), bench.output / f"{name}.json"
    for stale in (path, *bench.output.glob(f"*/{name}-*")):
        stale.unlink(missing_ok=True)
    bench.say("starting")
    try:
        result = SCENARIOS[name](bench)
    except Exception:
        traceback.print_exc()
        bench.stop_load()
        return
    result.seconds, result.machine = time.monotonic() - started, this_machine()
    result.save(path)
    bench.say(f"took {result.seconds:.0f} s")


def _page(results: dict[str, Result]) -> str:
    machines = sorted({each.machine for each in results.values()})
    parts = [table(results.values()), *(f"Measured on {machine}." for machine in machines)]
    if "sizing" in results:
        parts.append(sizing_guide(results["sizing"].figures))
    return "\n\n".join(parts)


if __name__ == "__main__":
    main()
