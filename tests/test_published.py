"""Published weights, from a hub on loopback whose publisher has edited them, and from caches in any state."""

import hashlib
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from huggingface_hub import constants

from vqg_models.vision import pretrained
from vqg_models.vision.backbones import published_weights
from vqg_models.vision.pretrained import CONFIG, SMOLVLM, WEIGHTS, Published, model_file

RELEASED, EDITED = b"as it was released", b"as its publisher left it"
LATEST = "e" * 40


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        revision = self.path.split("/")[-2]
        content = EDITED if revision == "main" else RELEASED
        self.server.asked.append(self.path)
        self.send_response(200)
        self.send_header("X-Repo-Commit", LATEST if revision == "main" else revision)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def asked(monkeypatch, tmp_path):
    """The requests that the hub has had."""
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setitem(pretrained.PUBLISHED, SMOLVLM, Published(1, {CONFIG: hashlib.sha256(RELEASED).hexdigest()}))
        yield server.asked
        server.shutdown()


def cache_from_main(cache, content):
    repository = cache / f"models--{SMOLVLM.replace('/', '--')}"
    for path, data in (
        (repository / "refs/main", LATEST.encode()),
        (repository / "snapshots" / LATEST / CONFIG, content),
    ):
        path.parent.mkdir(parents=True)
        path.write_bytes(data)


def test_a_publishers_edit_breaks_no_new_install_and_the_files_then_serve_offline(asked):
    def contents():
        paths = [model_file(SMOLVLM, CONFIG), *map(published_weights, ["resnet18", "vgg16.tv_in1k"])]
        return {path.read_bytes() for path in paths}

    assert contents() == {RELEASED}
    asked.clear()
    assert (contents(), asked) == ({RELEASED}, [])


@pytest.mark.parametrize(("cached", "downloads"), [(RELEASED, False), (EDITED, True)])
def test_a_file_cached_from_main_serves_only_with_the_right_digest(asked, tmp_path, cached, downloads):
    cache_from_main(tmp_path, cached)
    assert (model_file(SMOLVLM, CONFIG).read_bytes(), bool(asked)) == (RELEASED, downloads)


def test_weights_load_from_another_revisions_folder_than_their_configuration(tmp_path, monkeypatch):
    from safetensors.torch import load_file
    from tiny_vlm import write_tiny_vlm
    from transformers import Idefics3ForConditionalGeneration

    write_tiny_vlm(tmp_path / "one")
    (tmp_path / "other").mkdir()
    weights = (tmp_path / "one" / WEIGHTS).rename(tmp_path / "other" / WEIGHTS)
    monkeypatch.setattr(pretrained, "in_cache", lambda _, file: weights if file == WEIGHTS else tmp_path / "one" / file)
    model = pretrained.load_pretrained(Idefics3ForConditionalGeneration, "some/model")
    assert model.lm_head.weight.equal(load_file(weights)["lm_head.weight"])


def test_siglip_loads_without_a_warning(tmp_path, monkeypatch, caplog):
    from transformers import SiglipConfig, SiglipModel
    from transformers.utils import logging

    tiny = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    SiglipModel(SiglipConfig(text_config=tiny, vision_config=tiny)).save_pretrained(tmp_path)
    logging.warning_once.cache_clear()
    caplog.clear()
    monkeypatch.setattr(logging.get_logger(), "handlers", [caplog.handler])
    pretrained.load_pretrained(SiglipModel, str(tmp_path), bos_token_id=None, eos_token_id=None)
    assert not caplog.messages


def test_a_damaged_array_is_worked_out_again(tmp_path):
    from vqg_models.array_cache import kept_arrays

    kept_arrays(tmp_path, "key", lambda: {"vector": np.ones(3)})
    assert kept_arrays(tmp_path, "key", dict)["vector"].tolist() == [1, 1, 1]
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:100])
    assert kept_arrays(tmp_path, "key", lambda: {"vector": np.zeros(1)})["vector"].tolist() == [0]


USE_THE_CACHE = """
from vqg_models.runtime import shared_cache
from vqg_models.untrained import untrained_folder
assert list(untrained_folder("starter").iterdir())
(shared_cache("graphs") / "new").touch()
print(*sorted(path.name for path in shared_cache("graphs").iterdir()))
"""


@pytest.mark.parametrize("has_home", [True, False])
def test_a_read_only_cache_stops_nothing(tmp_path, has_home):
    prefix = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.geteuid() == 0 else []
    if prefix and not (shutil.which("setpriv") and subprocess.run([*prefix, "true"]).returncode == 0):
        pytest.skip("root can write anywhere, and cannot give that up here")
    shared, home, scratch = (tmp_path / name for name in ("shared", "home", "scratch"))
    for folder in (shared / "vqg/graphs/default", home, scratch):
        folder.mkdir(parents=True)
    (shared / "vqg/graphs/default/prepared").touch()
    for path in [shared, *shared.rglob("*"), *([] if has_home else [home])]:
        path.chmod(0o555)
    environment = os.environ | {"HF_ASSETS_CACHE": str(shared), "XDG_CACHE_HOME": str(home), "TMPDIR": str(scratch)}
    seen = subprocess.check_output([*prefix, sys.executable, "-c", USE_THE_CACHE], env=environment, text=True).split()
    assert seen == (["new"] if has_home else ["new", "prepared"])
    assert (home / "vqg/graphs/new").exists() == has_home
    assert not list(scratch.iterdir())
