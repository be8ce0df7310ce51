"""Runs a command, and ends it with all its children once standard input closes.

The parent holds the other end of that pipe, so nothing outlives it, however it dies.
"""

import contextlib
import os
import select
import signal
import subprocess
import sys

import psutil

GRACE_SECONDS = 8


def main(command: list[str]) -> int:
    stop: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):  # This also undoes an inherited "ignore" for the child.
        signal.signal(number, lambda number, _: stop.append(number))
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    while not stop and child.poll() is None and not select.select([sys.stdin], [], [], 0.2)[0]:
        pass
    family = psutil.Process().children(recursive=True)
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for process in family:
            with contextlib.suppress(psutil.Error):
                end(process)
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(GRACE_SECONDS)
    os.killpg(0, signal.SIGTERM)  # Orphans of the child, which share this process's group.
    return child.returncode or 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
