import numpy as np
import pytest
import timm
import torch
from driving import made, run_here, states
from PIL import Image
from safetensors.torch import save_file

from vqg.storage.feature_files import FeatureFile
from vqg.storage.parquet import read_rows
from vqg_models.errors import VqgError
from vqg_models.vision import backbones, calibration
from vqg_models.vision.encoder import Encoder, as_fp32
from vqg_models.vision.pictures import square_pixels
from vqg_models.vision.spec import EncoderSpec


def vectors(encoder, paths):
    return np.stack([result.vector for result in encoder.encode(paths, Image.open)])


def test_vgg_layers_are_timms_on_real_weights(scenes, tmp_path):
    pixels = torch.tensor(square_pixels(Image.open(next(scenes.glob("bing/*"))), 224))[None]
    backbone = backbones.load_backbone(backbones.describe("vgg16", "fc6"), tmp_path)
    net = timm.create_model("vgg16.tv_in1k", pretrained=True, num_classes=0).eval()
    seen = []
    net.pre_logits.fc1.register_forward_hook(lambda *arguments: seen.append(arguments[2].clone()))
    normalised = (pixels / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    with torch.no_grad():
        fc7 = net(normalised.permute(0, 3, 1, 2))
    fc6, grid = backbone(pixels)
    backbone.layer = "fc7"
    torch.testing.assert_close((fc6, backbone(pixels)[0]), (seen[0].relu().flatten(1), fc7), atol=1e-3, rtol=1e-3)
    assert grid.shape == (1, 49, 512)


@pytest.mark.parametrize("tuned", [True, False])
def test_features_depend_on_no_batch_and_match_what_is_stored(small, scenes, tuned):
    execution = run_here(small, scenes)
    features, rows = made(execution, "features"), read_rows(made(execution, "merge") / "images.parquet")[:7]
    paths, spec = [scenes / row["location"].removeprefix("data:") for row in rows], EncoderSpec.load(features.path)
    encoder = Encoder(spec if tuned else as_fp32(spec), features.path, small.cache / "graphs", batch_size=4)
    together = vectors(encoder, paths)
    assert (together[::-1] == vectors(encoder, paths[::-1])).all()
    assert (together[5] == vectors(encoder, paths[5:6])).all()
    stored = FeatureFile(features / "features.h5").read("vector", [row["sha256"] for row in rows])
    assert (stored == together).all() if tuned else calibration.fidelity(stored, together).worst > 0.98


def test_scales_travel_with_the_model_and_rebuild_the_same_graph(workspace, scenes, tmp_path, monkeypatch):
    for threshold in ("MEAN_COSINE", "WORST_COSINE"):  # This small backbone takes int8 less well than VGG does.
        monkeypatch.setattr(calibration, threshold, 0.9)
    execution = run_here(workspace, scenes, "device=cpu", until="train")
    model, paths = made(execution, "train vae") / "model", sorted(scenes.glob("bing/*"))
    spec = EncoderSpec.load(model)
    assert (spec.precision, bool(spec.scales)) == ("int8", True)
    rebuilt, first = (Encoder(spec, model, graphs) for graphs in (tmp_path, workspace.cache / "graphs"))
    assert (vectors(rebuilt, paths) == vectors(first, paths)).all()
    assert (vectors(first, paths)[3] == vectors(first, paths[3:4])).all()


def test_drawings_and_photographs_never_share_scales(workspace, data):
    (data / "SYNTHETIC.txt").unlink()
    run_here(workspace, data, until="merge")
    assert "input kind of picture changed" in states(workspace, data)["features"][1]


@pytest.mark.parametrize(
    ("setting", "reason"), [("features.precision=fp32", "asked for"), ("device=cpu", "missed the fidelity check")]
)
def test_fp32_is_used_when_asked_for_or_when_int8_is_unfaithful(workspace, scenes, monkeypatch, setting, reason):
    monkeypatch.setattr(calibration, "MEAN_COSINE", 1.0)
    facts = made(run_here(workspace, scenes, setting, "data.max_images=30", until="features"), "features").facts
    assert (facts["precision"], reason in facts["evidence"]) == ("fp32", True)


def test_a_sample_that_only_just_meets_the_limits_is_not_trusted():
    marginal = calibration.Fidelity(mean=0.9955, worst=0.985)
    assert (marginal.is_enough(allowance=1), marginal.is_enough()) == (True, False)


def test_a_download_that_fails_without_a_message_is_named_by_its_kind(monkeypatch):
    def silent(*_, **__):
        raise TimeoutError

    monkeypatch.setattr(backbones, "hf_hub_download", silent)
    monkeypatch.setattr(backbones, "in_cache", lambda *_: None)
    with pytest.raises(VqgError, match=r"Cannot get the weights of vgg19.*TimeoutError"):
        backbones.describe("vgg19", "fc7")


def test_weights_that_cannot_be_had_are_an_error(monkeypatch, tmp_path):
    def offline(*_, **__):
        raise OSError("no route")

    monkeypatch.setattr(backbones, "hf_hub_download", offline)
    monkeypatch.setattr(backbones, "in_cache", lambda *_: None)
    with pytest.raises(VqgError, match=r"Cannot get the weights of vgg19.*no route"):
        backbones.describe("vgg19", "fc7")
    with pytest.raises(VqgError, match="Did you mean 'vgg16'"):
        backbones.describe("vg16", "fc7")
    whole = timm.create_model("test_resnet").state_dict()
    for state in ({"other": torch.zeros(1)}, {name: one for name, one in whole.items() if name != "conv1.0.weight"}):
        save_file(state, tmp_path / "w.safetensors")
        with pytest.raises(VqgError, match=r"does not hold weights for test_resnet.*conv1\.0\.weight"):
            backbones.describe("test_resnet", "pooled", tmp_path / "w.safetensors")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_half_precision_on_cuda_is_faithful_and_independent_of_the_batch(scenes, tmp_path):
    paths, plain = sorted(scenes.glob("coco/train2014/*"))[:20], backbones.describe("resnet18", "pooled")
    pixels = [square_pixels(Image.open(path), plain.size) for path in paths]
    spec, _ = calibration.calibrate(plain, tmp_path, pixels, tmp_path, torch.device("cuda"))
    encoder = Encoder(spec, tmp_path, tmp_path, "cuda", batch_size=8)
    assert spec.precision == "fp16"
    assert (vectors(encoder, paths)[11] == vectors(encoder, paths[11:12])).all()
