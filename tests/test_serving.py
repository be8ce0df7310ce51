"""What the served model makes of a batch."""

import base64
import tarfile
from pathlib import Path

import vqg
from vqg.storage.workspace import Workspace
from vqg.tasks.champions.choosing import find_model


def test_data_addresses_are_taken_and_a_bad_entry_fails_alone(tmp_path):
    from pandas import DataFrame

    from vqg.tasks.mlflow.serving import QuestionModel

    with tarfile.open(Path(__file__).parent / "formats/1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    model = QuestionModel()
    model.questioner = vqg.load(find_model(Workspace(tmp_path / "workspace"), "vae"))
    content = (tmp_path / "picture.jpg").read_bytes()
    plain = base64.b64encode(content).decode()
    good = [plain, f"data:image/jpeg;base64,{plain}", base64.encodebytes(content).decode()]
    good.append(base64.urlsafe_b64encode(content).decode().rstrip("="))
    bad = [None, float("nan"), 7, "", "é", str(tmp_path / "picture.jpg"), plain[:400]]
    rows = model.predict(None, DataFrame({"image": [*bad, *good]}), {"n": 2})
    assert all(row["error"] and not row["questions"] for row in rows[: len(bad)])
    (direct,) = model.questioner.ask(content, 2)
    expected = {name: direct[name] for name in ("questions", "question_ids", "style")}
    assert rows[len(bad) :] == [expected | {"answers": [], "confidence": [None, None], "error": ""}] * 4
