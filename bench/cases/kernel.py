"""One point on one thread, beside PROJ."""

import json
from collections.abc import Iterator

from bench.cases import Case
from bench.compare import TOLERANCE_METRES
from bench.harness import ROOT, Bench, Failure
from bench.report import Row

TARGET_RATIOS = {"bursa-wolf": 60.0}


def kernel(bench: Bench) -> Iterator[Row]:
    example = ["--release", "--package", "datumsync-geodesy", "--example", "kernel_bench"]
    for line in bench.measure(["cargo", "run", "--manifest-path", ROOT / "Cargo.toml", *example]).output.splitlines():
        result = json.loads(line)
        model, error = result["model"], result["max_error_m"]
        if not error <= TOLERANCE_METRES:
            raise Failure(f"{model} is {error:g} m from PROJ")
        note = f"within {error * 1e9:.0f} nm of the system's PROJ"
        ours, theirs = result["ours_ns"], result["proj_ns"]
        yield Row(f"one point, {model}", ours, "ns", "PROJ", theirs, TARGET_RATIOS.get(model), note=note)


ORDER = 10
CASES: dict[str, Case] = {"kernel": kernel}
