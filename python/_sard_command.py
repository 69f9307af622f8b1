"""Starts the `sard` command that the wheel carries.

It lies outside the package, so that starting it does not import NumPy.
"""

import os
import signal
import sys


def main() -> None:
    command = os.path.join(os.path.dirname(os.path.abspath(__file__)), "sard", "sard")
    # Python ignores these, and the command would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    os.execv(command, ["sard", *sys.argv[1:]])
