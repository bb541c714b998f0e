"""Runs the chosen cases and prints their table. A missed target is shown; a wrong output also fails the run."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.cases import all_cases
from bench.harness import ROOT, Bench, Failure
from bench.peers import Peers
from bench.report import Row, table


def positive(text: str) -> float:
    if not float(text) > 0:
        raise ValueError(text)
    return float(text)


def parse_arguments(names: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__, epilog=f"Cases: {', '.join(names)}.")
    add = parser.add_argument
    add("filters", nargs="*", metavar="FILTER", help="run only the cases whose names contain one of these")
    add("--scale", type=positive, default=1.0, help="size of the data, where 1 is a million parcels (default)")
    add("--runs", type=int, choices=range(1, 51), default=3, metavar="N", help="take the median of N runs (default 3)")
    add("--json", action="store_true", help="print JSON instead of the table; both are also saved in the work folder")
    add("--work", type=Path, default=ROOT / "target/bench", help="folder for data and results (needs 15 GB)")
    add("--peers", type=Path, default=os.environ.get("DATUMSYNC_PEERS"), help="conda environment with GDAL to use")
    add("--program", type=Path, help="datumsync program to time (default: build a release)")
    arguments = parser.parse_args()
    for word in arguments.filters:
        if not any(word in name for name in names):
            parser.error(f"no case is named like {word!r}; choose from {', '.join(names)}")
    return arguments


def build() -> Path:
    command = ["cargo", "build", "--release", "--package", "datumsync-cli", "--message-format=json-render-diagnostics"]
    messages = map(json.loads, subprocess.check_output(command, cwd=ROOT).splitlines())
    return next(Path(message["executable"]) for message in messages if message.get("executable"))


def main() -> None:
    cases = all_cases()
    arguments = parse_arguments(list(cases))
    work = arguments.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    peers = Peers.install((arguments.peers or work / "peers").resolve())
    program = (arguments.program or build()).resolve()

    rows: list[Row] = []
    failures: dict[str, str] = {}
    for name, case in cases.items():
        if arguments.filters and not any(word in name for word in arguments.filters):
            continue
        print(name, file=sys.stderr)
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=work) as scratch:
            try:
                for row in case(Bench(program, peers, work / "data", Path(scratch), arguments.scale, arguments.runs)):
                    print("  " + "  ".join(filter(None, row.cells())), file=sys.stderr)
                    rows.append(row)
            except Failure as failure:
                print(f"  FAILED: {failure}", file=sys.stderr)
                failures[name] = str(failure)

    setting = {"scale": arguments.scale, "runs": arguments.runs, "cores": os.cpu_count(), **peers.versions()}
    as_json = json.dumps({**setting, "rows": [row.to_json() for row in rows], "failures": failures}, indent=2)
    as_table = f"{table(rows)}\n\n{', '.join(f'{name} {value}' for name, value in setting.items())}"
    (work / "results.json").write_text(as_json + "\n")
    (work / "results.md").write_text(as_table + "\n")
    print(as_json if arguments.json else as_table)
    if failures:
        sys.exit(f"These cases failed: {', '.join(failures)}")


if __name__ == "__main__":
    main()
