"""METEOR 1.5. pycocoevalcap's jar aligns each pair of sentences, and the score is worked out from its counts."""

import atexit
import contextlib
import re
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from typing import IO

import numpy as np

from vqg_models.errors import VqgError
from vqg_models.metrics import java

WIDTH = 23
LENGTH, REFERENCE_LENGTH, CHUNKS, MATCHED, REFERENCE_MATCHED = 0, 1, 20, 21, 22
ALPHA, BETA, GAMMA, DELTA = 0.85, 0.2, 0.6, 0.75
STAGE_WEIGHTS = (1.0, 0.6, 0.8, 0.6)  # Exact, stem, synonym, paraphrase.

_PLAIN = re.compile(r"[a-z0-9 ]*")


def meteor(totals: np.ndarray) -> np.ndarray:
    """[..., WIDTH] -> [...], by the jar's own formula and order of operations."""
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = []
        for side in (0, 1):  # The candidate, then the reference.
            matches = np.zeros(totals.shape[:-1])
            for offset, share in ((4, DELTA), (6, 1 - DELTA)):  # Content words, then function words.
                for stage, weight in enumerate(STAGE_WEIGHTS):
                    matches = matches + totals[..., offset + 4 * stage + side] * weight * share
            function_words = totals[..., 2 + side]
            shares.append(matches / (DELTA * (totals[..., side] - function_words) + (1 - DELTA) * function_words))
        mean = 1 / ((1 - ALPHA) / shares[0] + ALPHA / shares[1])
        fragmentation = totals[..., CHUNKS] / ((totals[..., MATCHED] + totals[..., REFERENCE_MATCHED]) / 2)
        return np.nan_to_num(mean * (1 - GAMMA * fragmentation**BETA), posinf=0).clip(min=0)


def silence(pairs: np.ndarray) -> np.ndarray:
    """[references, WIDTH] -> [WIDTH]: the worst counts that a question as long as the longest reference could have.

    Zeros would spare the precision, and the penalty for matches that come in several chunks.
    """
    worst = np.zeros(WIDTH)
    worst[[LENGTH, REFERENCE_LENGTH, CHUNKS]] = pairs[:, REFERENCE_LENGTH].max()
    return worst


def _failure(detail: object) -> VqgError:
    return VqgError(f"METEOR's Java process failed ({detail}). Check `java -version`, or set score.meteor=false.")


class Aligner:
    """One Java process, which ends when this one does, since it reads from it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.process: subprocess.Popen[bytes] | None = None
        self.complaints: IO[bytes] | None = None  # Java's standard error.
        self.normalised: dict[str, str] = {}
        atexit.register(self.close)

    def start(self) -> "subprocess.Popen[bytes]":
        """Returns at once, while the paraphrase table loads."""
        if self.process is None or self.process.poll() is not None:
            self.close()
            self.complaints = tempfile.TemporaryFile()  # noqa: SIM115  A pipe that nobody reads would fill up.
            pipe = subprocess.PIPE
            self.process = subprocess.Popen(
                java.aligner_command(), stdin=pipe, stdout=pipe, stderr=self.complaints, env=java.environment()
            )
        return self.process

    def close(self) -> None:
        if process := self.process:
            self.process = None
            process.kill()
            with contextlib.suppress(OSError), process:
                pass
        if self.complaints:
            self.complaints.close()

    def _answers(self, stream: IO[bytes], count: int) -> list[bytes]:
        answers = []
        for _ in range(count):
            answer = stream.readline()
            if len(answer.split()) != WIDTH:
                assert self.complaints
                self.complaints.seek(0)
                raise _failure(java.reason_in(self.complaints.read() + answer) or "it stopped answering")
            answers.append(answer)
        return answers

    def _normalise(self, sentences: set[str]) -> dict[str, str]:
        """What the jar's -norm would do to each pair again and again, done once for the sentences that it changes."""
        if len(self.normalised) > 500_000:
            self.normalised.clear()
        if new := [one for one in sentences if one not in self.normalised and not _PLAIN.fullmatch(one)]:
            lines = "".join(" ".join(one.replace("|", " ").split()) + "\n" for one in new).encode(errors="replace")
            command = java.normaliser_command()
            result = subprocess.run(command, input=lines, capture_output=True, env=java.environment(), check=False)
            answers = result.stdout.splitlines()
            if len(answers) != len(new):
                raise _failure(java.reason_in(result.stderr))
            self.normalised.update(zip(new, (answer.decode() for answer in answers), strict=True))
        return self.normalised

    def align(self, pairs: Sequence[tuple[str, str]]) -> np.ndarray:
        """Statistics [pairs, WIDTH] of (candidate, reference), which add up over sentences."""
        with self.lock:
            process = self.start()
            assert process.stdin and process.stdout
            known = self._normalise({sentence for pair in pairs for sentence in pair})
            lines = "".join(
                f"SCORE ||| {known.get(theirs, theirs)} ||| {known.get(ours, ours)} \n" for ours, theirs in pairs
            )

            def send() -> None:  # From a thread, or each side would wait on the other's full pipe.
                with contextlib.suppress(OSError, ValueError):
                    assert process.stdin
                    process.stdin.write(lines.encode())
                    process.stdin.flush()

            threading.Thread(target=send, daemon=True).start()
            try:
                answers = self._answers(process.stdout, len(pairs))
                rows = np.loadtxt(answers, np.float32, ndmin=2).astype(np.uint16).reshape(len(pairs), WIDTH)
            except BaseException:
                self.close()  # Answers left in the pipe would shift every later score.
                raise
        whole = (rows[:, CHUNKS] == 1) & (rows[:, MATCHED] == rows[:, 0]) & (rows[:, REFERENCE_MATCHED] == rows[:, 1])
        rows[whole, CHUNKS] = 0  # A perfect match is no fragment, alone or in a sum.
        return rows


ALIGNER = Aligner()


def align(pairs: Sequence[tuple[str, str]]) -> np.ndarray:
    return ALIGNER.align(pairs)
