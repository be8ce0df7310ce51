import pytest

from vqg_models.errors import VqgError
from vqg_models.generators.named import BUILT_IN
from vqg_models.generators.pool import Pool, PoolProposer
from vqg_models.model import Model
from vqg_models.question import QUESTION_STYLES
from vqg_models.questioner import Questioner


def literal_request(monkeypatch, folder, *kinds):
    pool = Pool(tuple((kind, 1.0) for kind in kinds), tuple(BUILT_IN[kind] for kind in kinds))
    monkeypatch.setattr(PoolProposer, "check", lambda *_: None)
    monkeypatch.setattr(Model, "load", lambda *_: Model("both", pool, PoolProposer([]), QUESTION_STYLES))
    return Questioner(folder, device="cpu").request(5, style="literal")


def test_a_pool_refuses_a_style_that_no_member_can_tell_apart(monkeypatch, tmp_path):
    assert literal_request(monkeypatch, tmp_path, "vae", "best").style == "literal"
    with pytest.raises(VqgError, match="not trained to tell a literal style apart"):
        literal_request(monkeypatch, tmp_path, "vae", "vae")
