"""How METEOR's jar is started, and whether that works on this machine."""

import os
import shutil
import subprocess
from functools import cache
from importlib.resources import files
from pathlib import Path

NO_JAVA = (
    "No working Java was found, so METEOR is left out of the scores. Install it with "
    "`sudo apt install default-jre-headless` (Debian, Ubuntu) or `brew install --cask temurin` (macOS)."
)
FOLDER = Path(str(files("pycocoevalcap") / "meteor" / "meteor-1.5.jar")).parent
PROBE_SECONDS = 60

_OPTIONS = ["-XX:+UseSerialGC", "-XX:-UsePerfData", "-Duser.language=en", "-Duser.country=US"]
_OPTIONS += ["-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8"]
# Set for other programs, these clash with the heap and the collector chosen here, or print among the answers.
_FOREIGN_OPTIONS = ("JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS", "JDK_JAVA_OPTIONS")


def environment() -> dict[str, str]:
    ours = {name: value for name, value in os.environ.items() if name not in _FOREIGN_OPTIONS}
    return ours | {"LC_ALL": "C.UTF-8"}  # Java reads file names in the locale's encoding.


def aligner_command() -> list[str]:
    """The paraphrase table is named, since the jar cannot find it under a path with a space or an accent."""
    jar = ["-jar", str(FOLDER / "meteor-1.5.jar"), "-", "-", "-stdio", "-l", "en", "-lower"]
    return ["java", *_OPTIONS, "-Xms900m", "-Xmx1500m", *jar, "-a", str(FOLDER / "data" / "paraphrase-en.gz")]


def normaliser_command() -> list[str]:
    return ["java", *_OPTIONS, "-cp", str(FOLDER / "meteor-1.5.jar"), "edu.cmu.meteor.util.Normalizer", "en", "true"]


def reason_in(output: bytes) -> str:
    """What Java said, without its stack trace."""
    lines = output.decode(errors="replace").splitlines()
    return " ".join(line.strip() for line in lines if not line.startswith("\t")).strip()[:300]


def has_java() -> bool:
    """Whether METEOR runs here."""
    return why_no_meteor() is None


def why_no_meteor() -> str | None:
    """NO_JAVA, with Java's own reason if it gave one. None if METEOR runs."""
    program = shutil.which("java")
    if program is None:
        return NO_JAVA
    fault = _probe(program, FOLDER)
    if fault is None:
        return None
    return f"{NO_JAVA} {program} could not run METEOR: {fault}"


@cache
def _probe(program: str, folder: Path) -> str | None:
    """Scores one pair by exact matches alone, which spares the seconds that the paraphrase table takes to load."""
    if not (folder / "data" / "paraphrase-en.gz").is_file():
        return f"its paraphrase table is missing from {folder}. Install pycocoevalcap again."
    try:
        result = subprocess.run(
            [*aligner_command(), "-m", "exact"],
            input=b"SCORE ||| a dog ||| a dog\n",
            capture_output=True,
            env=environment(),
            timeout=PROBE_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return f"no answer within {PROBE_SECONDS} seconds"
    except OSError as error:
        return str(error)
    if result.stdout.startswith(b"2.0 2.0 "):  # The two sentences' lengths.
        return None
    return reason_in(result.stderr + result.stdout) or f"it ended with status {result.returncode}"
