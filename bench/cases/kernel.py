"""One point on one thread, beside PROJ."""

import json
from collections.abc import Iterator

from bench.cases import Case
from bench.compare import TOLERANCE_METRES
from bench.harness import ROOT, Bench, Failure
from bench.report import Row

CHAIN_RATIO = 60.0


def kernel(bench: Bench) -> Iterator[Row]:
    """Each model must be 60 times as fast as PROJ's Bursa-Wolf chain, or else faster than PROJ's own affine."""
    example = ["--release", "--package", "datumsync-geodesy", "--example", "kernel_bench"]
    output = bench.measure(["cargo", "run", "--manifest-path", ROOT / "Cargo.toml", *example]).output
    results = {result["model"]: result for result in map(json.loads, output.splitlines())}
    for model, result in results.items():
        error = result["max_error_m"]
        if not error <= TOLERANCE_METRES:
            raise Failure(f"{model} is {error:g} m from its reference")
        note = f"within {error * 1e9:.0f} nm of PROJ, or of the exact path where PROJ lacks the model"
        work, ours = f"one point, {model}", result["ours_ns"]
        by_chain = Row(work, ours, "ns", "PROJ's chain", result["proj_chain_ns"], CHAIN_RATIO, note=note)
        by_affine = Row(work, ours, "ns", "PROJ's affine", results["affine"]["proj_ns"], 1.0, note=note)
        yield by_chain if by_chain.met else by_affine


ORDER = 10
CASES: dict[str, Case] = {"kernel": kernel}
