#!/usr/bin/env python3
"""A parameters command whose dongle is a USB stick that holds an `age` key.

    parameters = { command = ["./dongle_reader.py", "/media/stick/city.key", "city.json.age", "EPSG:4547"] }

For a real dongle, put the vendor's calls in `read_dongle`.
"""

import json
import subprocess
import sys
from pathlib import Path


def read_dongle(key: Path, sealed: Path) -> bytes:
    if not key.exists():
        sys.exit("The dongle is not plugged in.")
    answer = subprocess.run(["age", "--decrypt", "--identity", key, sealed], stdout=subprocess.PIPE)
    if answer.returncode != 0:
        sys.exit("The dongle does not open these parameters.")
    return answer.stdout


def main() -> None:
    if len(sys.argv) != 4:
        sys.exit("usage: dongle_reader.py KEY SEALED TARGET_CRS")
    key, sealed, allowed_crs = sys.argv[1:]
    request = json.loads(sys.stdin.readline())
    if request["to"] != allowed_crs:
        # A refusal is a non-zero exit. The operator sees standard error, so it must hold no secret.
        sys.exit(f"This dongle allows only {allowed_crs}.")
    sys.stdout.buffer.write(read_dongle(Path(key), Path(sealed)))


if __name__ == "__main__":
    main()
