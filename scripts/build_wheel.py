"""Builds a wheel that carries the libraries it needs, and their licences, into the given folder."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
COMPILED_IN = ["libnanopb-dev", "libxxhash-dev"]


def run(*words: object) -> None:
    tools = Path(sys.executable).parent  # auditwheel looks for patchelf on the path
    env = os.environ | {"PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run([sys.executable, "-m", *map(str, words)], check=True, env=env)


def add_licences(about: Path) -> None:
    """auditwheel lists the system packages that it took from."""
    listed = json.loads((about / "sboms" / "auditwheel.cdx.json").read_text())["components"]
    for package in {each["name"] for each in listed} - {"sard"} | set(COMPILED_IN):
        folder = about / "licenses" / package
        folder.mkdir()
        shutil.copy(Path("/usr/share/doc", package, "copyright"), folder)
    # Debian's copyright files refer to these.
    shutil.copytree("/usr/share/common-licenses", about / "licenses" / "common-licenses")


def main() -> None:
    (output,) = map(Path, sys.argv[1:])
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as name:
        bare, whole, unpacked = (Path(name, step) for step in ("bare", "whole", "unpacked"))
        run("pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", bare, ROOT)
        run("auditwheel", "repair", "--wheel-dir", whole, *bare.iterdir())
        run("wheel", "unpack", "--dest", unpacked, *whole.iterdir())
        add_licences(next(unpacked.glob("*/*.dist-info")))
        run("wheel", "pack", "--dest-dir", output, *unpacked.iterdir())


if __name__ == "__main__":
    main()
