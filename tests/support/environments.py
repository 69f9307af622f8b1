"""Python environments for the tools that cannot be installed together."""

import functools
import subprocess

from support.common import ROOT


@functools.cache
def python_of(name):
    """The interpreter of the environment in requirements/NAME.txt, which is built if need be."""
    command = [ROOT / "scripts" / "python-env", name]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()
