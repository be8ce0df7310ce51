"""Writes tests/formats/N.tar.xz for the current format: a tiny workspace that every later release must open."""

import json
import tarfile
import tempfile
from pathlib import Path

from driving import run_here

import vqg
from vqg.storage.workspace import FORMAT, Workspace
from vqg.tasks.fetch.scenes import write_release

FORMATS = Path(__file__).parent / "formats"
SETTINGS = (
    *("models=vae,best,mdn-joint", "generate.samplers=N1-5,greedy,consensus", "features.precision=fp32"),
    *("train.hidden=12", "train.epochs=8", "train.learning_rate=0.02", "train.batch_size=16", "score.min_images=5"),
)


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        data, workspace = Path(scratch, "data"), Workspace(Path(scratch, "workspace"))
        write_release(data, 60)
        run_here(workspace, data, *SETTINGS, until="score")
        picture = min(data.glob("coco/train2014/*"))
        answers = {
            model: vqg.load(workspace.root, model).ask(picture, sampler="greedy")[0]["questions"]
            for model in ("vae", "best", "mdn-joint")
        }
        Path(scratch, "answers.json").write_text(json.dumps(answers))
        target = FORMATS / f"{FORMAT}.tar.xz"
        FORMATS.mkdir(exist_ok=True)
        with tarfile.open(target, "x:xz") as archive:
            archive.add(picture, "picture.jpg", filter=anonymous)
            for path in (
                Path(scratch, "answers.json"),
                workspace.marker,
                workspace.champions,
                workspace.root / "store",
            ):
                archive.add(path, path.relative_to(scratch), filter=anonymous)
    print(target)


if __name__ == "__main__":
    main()
