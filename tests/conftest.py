import os
import shutil
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"  # Tests run side by side, and so do their subprocesses.
for name in ("VQG_WORKSPACE", "PREFECT_API_URL", "PREFECT_PROFILE", "MLFLOW_TRACKING_URI"):
    os.environ.pop(name, None)
os.environ["PREFECT_PROFILES_PATH"] = str(Path(__file__).with_name("no-profiles.toml"))  # Never the developer's own.

import pytest  # noqa: E402
from driving import EVERY_KIND, TINY, cli, run_here  # noqa: E402
from filelock import FileLock  # noqa: E402
from hypothesis import settings  # noqa: E402
from pupil import Pupil  # noqa: E402

from vqg.flows.environment import QUIET  # noqa: E402
from vqg.storage.workspace import Workspace  # noqa: E402
from vqg.tasks.fetch.scenes import write_release  # noqa: E402
from vqg_models.generators.named import all_generators  # noqa: E402

os.environ.update(QUIET)
settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def corpus():
    path = Path(os.environ.get("VQG_CORPUS") or Path(__file__).parents[2] / "shared" / "corpus")
    if not path.is_dir():
        pytest.skip("the corpus of real photographs is not here: set VQG_CORPUS")
    return path


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """Builds a folder once for all the test processes."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base

    def build(name, make):
        with FileLock(base / f"{name}.lock"):
            if not (base / f"{name}.done").exists():
                make(base / name)
                (base / f"{name}.done").touch()
        return base / name

    return build


@pytest.fixture(scope="session")
def scenes(once):
    return once("scenes", lambda path: write_release(path, 160))


@pytest.fixture(scope="session")
def trained(once, scenes):
    """A workspace made by the real command, with one model of each kind. Tests only read it."""

    def make(path):
        result = cli("run", "demo", *TINY, *EVERY_KIND, "--data", scenes, "-w", path)
        (path.parent / "trained.out").write_text(result.stdout)
        (path.parent / "trained.err").write_text(result.stderr)

    return Workspace(once("trained", make))


@pytest.fixture(scope="session")
def small(once, scenes):
    """A workspace with one tiny VAE, without MLflow's records."""
    return Workspace(once("small", lambda path: run_here(Workspace(path), scenes)))


@pytest.fixture
def workspace(small, tmp_path):
    """A copy of `small` to change."""
    return Workspace(shutil.copytree(small.root, tmp_path / "workspace"))


@pytest.fixture
def fresh(tmp_path):
    return Workspace(tmp_path / "w")


@pytest.fixture
def data(scenes, tmp_path):
    """A copy of the scenes to change."""
    return shutil.copytree(scenes, tmp_path / "data")


@pytest.fixture
def pupils(monkeypatch):
    """Two models that cost nothing to train, for this process."""
    for name in ("pupil", "other"):
        monkeypatch.setitem(all_generators(), name, Pupil())


@pytest.fixture(scope="session")
def empty_mlflow(once):
    """A workspace with nothing but MLflow's tables, which take seconds to make."""
    from vqg.storage.tracking import Tracker

    return once("empty", lambda path: Tracker(Workspace(path).create()))


@pytest.fixture
def tracked(empty_mlflow, tmp_path):
    return Workspace(shutil.copytree(empty_mlflow, tmp_path / "tracked"))
