"""Injects faults into syncs between real stores, and judges the targets by GDAL and PROJ."""

import argparse
import faulthandler
import itertools
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from bench.harness import ROOT, Failure
from bench.mysql import MYSQL
from soak import plan
from soak.case import Case, Phase
from soak.control import prove_the_judge
from soak.faults.injector import Kind
from soak.faults.shims import build_shim
from soak.oracle import Wrong
from soak.program import Program
from soak.route import ROUTES, Route
from soak.servers import Servers

TRIES = 3


@dataclass
class Tally:
    kinds: Counter[str] = field(default_factory=Counter)
    phases: Counter[str] = field(default_factory=Counter)
    edits: int = 0
    cases: int = 0
    failures: int = 0
    commit_points: int = 0
    visited: int = 0

    def __str__(self) -> str:
        def listed(counts: Counter[str]) -> str:
            return ", ".join(f"{name} {count}" for name, count in counts.most_common())

        return (
            f"{self.kinds.total()} faults in {self.cases} cases, of which {self.failures} failed\n"
            f"  faults: {listed(self.kinds)}\n  during: {listed(self.phases)}\n"
            f"  besides: {self.edits} edits that committed in the middle of a run\n"
            f"  commit points: a fault fired at {self.visited} of the {self.commit_points} in the dry runs"
        )


@dataclass
class Soak:
    options: argparse.Namespace
    program: Program
    servers: Servers
    folder: Path
    tally: Tally = field(default_factory=Tally)
    # What is going on, for the report of a failure.
    step: str = ""

    @property
    def thorough(self) -> bool:
        return self.options.faults is not None

    def run_case(self, route: Route, seed: int) -> None:
        """It depends on nothing but its route and its seed."""
        before, start, random = self.tally.kinds.total(), time.monotonic(), Random(f"faults {seed} {route}")
        self.tally.cases += 1
        with closing(Case(route, seed, self.program, self.servers, self.folder)) as case:
            try:
                self.step = "the first sync"
                case.open()
                for phase in plan.phases(case, random):
                    self.run_phase(case, phase, random)
                if case.holds(*case.expect(case.edit())):
                    raise Failure("the judge passes a target that lacks a window")
            except Wrong as wrong:
                self.tally.failures += 1
                flags = f"--seed {seed}{' --faults 1' * self.thorough} --program {self.options.program}"
                print(f"FAILED with seed {seed}: {self.step}\n  {wrong}\n  replay: scripts/soak {flags} '^{route}$'")
        shutil.rmtree(self.folder)
        print(f"{route}: {self.tally.kinds.total() - before} faults, {time.monotonic() - start:.1f} s", flush=True)

    def run_phase(self, case: Case, phase: Phase, random: Random) -> None:
        self.step = f"{phase.value}, with no fault"
        points, visited = case.trial(phase, None).points, set()
        for fault in (plan.everywhere if self.thorough else plan.sample)(points, random, case.route, phase):
            self.step = f"{phase.value}, {fault}"
            # Windows differ a little, so one may lack a commit point that the next has.
            tries = TRIES if fault.point.commits and fault.kind is not Kind.SERVER_FULL_DISK else 1
            fired = any(case.trial(phase, fault).took_effect for _ in range(tries))
            if fault.kind is Kind.EDIT:
                self.tally.edits += fired
            elif fired:
                self.tally.kinds[fault.kind.value] += 1
                self.tally.phases[phase.value] += 1
                visited.add(fault.point)
            if self.options.verbose:
                print(f"  {self.step}{'' if fired else ': did not fire'}", flush=True)
        self.tally.commit_points += sum(point.commits for point in points)
        self.tally.visited += sum(point.commits for point in visited)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="a regular expression for SOURCE:CAPTURE:TARGET:SETTINGS")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, help="visit every commit point, case after case, until so many fired")
    parser.add_argument("--program", type=Path, help="default: build target/debug/datumsync")
    parser.add_argument("--verbose", action="store_true", help="list each fault")
    return parser.parse_args()


def main() -> int:
    options = arguments()
    routes = [route for route in ROUTES if re.search(options.filter, str(route))]
    if not MYSQL.exists():
        print("NOT RUN: the routes from and to MySQL, which needs micromamba, mamba or conda to install it.")
        routes = [route for route in routes if "mysql" not in (route.source, route.target)]
    if not routes:
        sys.exit(f"error: no route matches; they are named like {ROUTES[0]}")
    if not options.program:
        subprocess.run(["cargo", "build", "--locked", "--package", "datumsync-cli"], cwd=ROOT, check=True)
        options.program = ROOT / "target/debug/datumsync"
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    faulthandler.enable()
    started = time.monotonic()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="datumsync-soak-"))).resolve()
        # PostgreSQL runs as another user, and loads its shim from here.
        folder.chmod(0o755)
        program = Program(options.program.resolve(), build_shim("program", folder))
        soak = Soak(options, program, Servers(stack, folder), folder / "case")
        prove_the_judge(program, soak.servers, folder / "control")
        # An interrupted run reports too.
        stack.callback(lambda: print(f"{soak.tally}\n  time: {time.monotonic() - started:.0f} s"))
        for seed in itertools.count(options.seed):
            for route in plan.covering(routes, seed, soak.thorough):
                soak.run_case(route, seed)
            if soak.tally.failures or soak.tally.kinds.total() >= (options.faults or 0):
                break
    return int(soak.tally.failures > 0)


if __name__ == "__main__":
    sys.exit(main())
