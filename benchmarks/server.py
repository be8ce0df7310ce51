"""`python -m benchmarks.server PHOTOS`: how busy `vqg ask` keeps a server with eight slots and a fixed delay."""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path
from typing import Any

from tests.chat_server import QUESTIONS, serving
from vqg_models.vision.folders import pictures_in

SLOTS = 8
REQUIRED = 0.9


def _answer(asked: Any) -> str:
    """Questions, or to a judge's numbered list a label for each."""
    return "\n".join(f"{number}: good" for number in re.findall(r'^(\d+): "', asked.text, re.MULTILINE)) or QUESTIONS


def measure(name: str, folder: Path, delay: float, *, queues: bool = True, judged: bool = False) -> float:
    """The share of the slots' time that was spent answering, from the first request to the last answer."""
    with serving(_answer, slots=SLOTS, delay=delay, queues=queues) as server, tempfile.TemporaryDirectory() as empty:
        command: list[str] = [
            sys.executable,
            "-m",
            "vqg",
            "ask",
            str(folder),
            "--server",
            server.url,
            "--base",
            server.model,
        ]
        command += ["--judge", server.model] if judged else []
        started = time.monotonic()
        subprocess.run([*command, "--workspace", empty], check=True, stdout=subprocess.DEVNULL)
        whole = time.monotonic() - started
    starts, ends = zip(*server.spans, strict=True)
    needed = len(starts) * delay / SLOTS
    busy: float = needed / (max(ends) - min(starts))
    print(f"| {name} | {len(starts)} | {server.turned_away} | {busy:.1%} | {needed / whole:.1%} |", flush=True)
    return busy


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="A folder with some hundreds of different photographs.")
    parser.add_argument("--count", type=int, default=400, help="How many of them to ask about.")
    parser.add_argument("--delay", type=float, default=1, help="Seconds for each reply.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, delay = Path(scratch), arguments.delay
        for number, path in enumerate(islice(pictures_in([arguments.photos]), arguments.count)):
            (folder / f"{number}{path.suffix}").symlink_to(path.resolve())
        print("| Server | Answers | Turned away | Busy | Counting start-up |\n|---|--:|--:|--:|--:|")
        shares = [
            measure("It queues what it has no slot for", folder, delay),
            measure("It answers 503 when full", folder, delay, queues=False),
            measure("It queues, and judges too", folder, delay, judged=True),
        ]
    return int(min(shares) < REQUIRED)


if __name__ == "__main__":
    sys.exit(main())
