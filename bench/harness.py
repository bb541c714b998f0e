"""What every case works with: generated inputs, a scratch folder, and timed runs."""

import hashlib
import os
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench import city
from bench.models import BURSA_WOLF, TARGET_EPSG, Model
from bench.peers import Peers

ROOT = Path(__file__).resolve().parent.parent


class Failure(Exception):
    """A program failed or its output is wrong, so its time means nothing."""


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_megabytes: float
    output: str


def flush(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


def remove_database(path: Path) -> None:
    for suffix in ("", "-wal", "-shm", "-journal"):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


@dataclass(frozen=True)
class Bench:
    program: Path
    peers: Peers
    data: Path
    scratch: Path
    scale: float
    runs: int

    def scaled(self, count: int) -> int:
        return max(round(count * self.scale), 1)

    def input(self, name: str, make: Callable[[Path], object]) -> Path:
        """A generated file, which is kept until the generator changes. Cases copy it before they edit it."""
        version = hashlib.sha256(Path(city.__file__).read_bytes()).hexdigest()[:8]
        path = self.data / version / name
        made = path.with_name(f"{name}.made")
        if not made.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            make(path)
            made.touch()
        return path

    def generated(self, rows: int, shape: city.Shape = city.Shape.POLYGON, tables: int = 1) -> Path:
        name = f"{shape.name.lower()}s-{tables}x{rows}.gpkg"
        return self.input(name, lambda path: city.generate(path, self.peers, rows, shape, tables))

    def city(self, times: int = 1) -> Path:
        return self.generated(times * self.scaled(city.ROWS))

    def measure(
        self, command: Sequence[str | Path], written: Path | None = None, environment: Mapping[str, str] | None = None
    ) -> Run:
        """Times a command until the file that it writes is on disk."""
        # A child of this process would report our own peak memory as its own, so GNU time starts it.
        peak = self.scratch / "peak-kilobytes"
        os.sync()
        start = time.perf_counter()
        done = subprocess.run(["time", "-f%M", "-o", peak, *command], env=environment, capture_output=True, text=True)
        if done.returncode != 0:
            raise Failure(f"{' '.join(map(str, command))} ended with {done.returncode}:\n{done.stderr}")
        if written:
            flush(written)
        return Run(time.perf_counter() - start, int(peak.read_text()) * 1024 / 1e6, done.stdout)

    def datumsync(self, *arguments: str | Path) -> Run:
        return self.measure([self.program, *arguments])

    def convert(self, source: Path, target: Path, model: Model | None) -> Run:
        remove_database(target)
        options = ["--to", f"EPSG:{TARGET_EPSG}", "--parameters", str(model.write(self.scratch))] if model else []
        return self.measure([self.program, "convert", source, target, *options], target)

    def ogr2ogr(self, source: Path, target: Path, model: Model | None) -> Run:
        remove_database(target)
        command = self.peers.command("ogr2ogr", *(model.ogr2ogr_options() if model else []), target, source)
        return self.measure(command, target, self.peers.environment())

    def pipeline(self, source: Path, target: Path, capture: str) -> Path:
        """Writes a Bursa-Wolf pipeline, and deploys its capture."""
        path = self.scratch / f"{target.stem}.toml"
        source_url, target_url = (os.path.relpath(file, self.scratch) for file in (source, target))
        path.write_text(
            f'name = "bench"\n[source]\nurl = "{source_url}"\ncapture = "{capture}"\n[target]\nurl = "{target_url}"\n'
            f'[transform]\nto = "EPSG:{TARGET_EPSG}"\n'
            f'parameters = {{ file = "{BURSA_WOLF.write(self.scratch).name}" }}\n'
        )
        if capture == "trigger":
            self.datumsync("deploy", path)
        return path
