"""The programs to beat."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

# Debian's GDAL is years older and slower, so it is not the one to beat.
CONDA_PACKAGES = ["gdal=3.13", "libgdal-arrow-parquet", "libgdal-pg=3.13", "sqlite>=3.50"]


@dataclass(frozen=True)
class Peers:
    """A conda environment with a current GDAL."""

    prefix: Path

    @classmethod
    def install(cls, prefix: Path) -> "Peers":
        if not (prefix / "bin/ogr2ogr").exists():
            create = ["create", "--yes", "--prefix", str(prefix), "--override-channels", "--channel", "conda-forge"]
            if not shutil.which("micromamba"):
                sys.exit(
                    f"The benchmark needs conda-forge's GDAL in {prefix}. Install micromamba and run it again, or run\n"
                    f"  conda {' '.join(create + [repr(package) for package in CONDA_PACKAGES])}"
                )
            subprocess.run(["micromamba", *create, *CONDA_PACKAGES], check=True, stdout=sys.stderr)
        return cls(prefix)

    def command(self, program: str, *arguments: str | Path) -> list[str | Path]:
        return [self.prefix / "bin" / program, *arguments]

    def environment(self) -> dict[str, str]:
        share = self.prefix / "share"
        return os.environ | {"PROJ_DATA": str(share / "proj"), "GDAL_DATA": str(share / "gdal"), "PROJ_NETWORK": "OFF"}

    def run(self, program: str, *arguments: str | Path) -> str:
        command = self.command(program, *arguments)
        return subprocess.run(command, env=self.environment(), check=True, stdout=subprocess.PIPE, text=True).stdout

    def versions(self) -> dict[str, str]:
        return {
            "gdal": self.run("ogr2ogr", "--version").split()[1].rstrip(","),
            "geodiff": metadata.version("pygeodiff"),
        }
