"""Tiny random models of several architectures: fine-tuned, and asked as `vlm` and as chat models."""

import json
import shutil
from base64 import b64encode
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import pytest
import torch
from driving import cli_here, made, run_here, texts_in
from pandas import DataFrame
from peft import PeftModel
from PIL import Image
from safetensors.torch import load_file, save_file
from tiny_chat import ARCHITECTURES, tiny_chat
from tiny_vlm import write_tiny_vlm
from torch.nn.functional import cross_entropy
from transformers import AutoModelForImageTextToText, AutoProcessor, LlamaConfig

import vqg
from vqg.storage.workspace import Workspace
from vqg_models.chat import local_files
from vqg_models.chat.chat import BadReply, Prompt
from vqg_models.chat.local import LocalChat
from vqg_models.chat.local_model import LocalModel, scaled
from vqg_models.errors import VqgError
from vqg_models.generators.training import Example, Training
from vqg_models.generators.vlm.adapter import ADAPTER, Adapter, add_adapter
from vqg_models.generators.vlm.plain import PlainDecoder, PlainProposer
from vqg_models.generators.vlm.prompts import TUNED
from vqg_models.generators.vlm.recipes import Adapted
from vqg_models.generators.vlm.settings import Drawing
from vqg_models.generators.vlm.tuning import Lesson, summed_loss
from vqg_models.model_card import write_card
from vqg_models.photograph import Photograph
from vqg_models.question import Question
from vqg_models.request import Request
from vqg_models.runtime import Runtime
from vqg_models.samplers import parse_sampler
from vqg_models.vision import pretrained
from vqg_models.vision.pictures import decode

pytestmark = pytest.mark.xdist_group("any-base")

CPU = torch.device("cpu")
TAUGHT = ["qwen", "gemma", "llava"]
# For a red picture and for a blue one. With a mark inside one, the model must learn to end its turn.
ASKED = {
    "natural": ("How old is the house?", "How old is the car?"),
    "literal": ("What color is the house? Why?", "What color is the car? Why?"),
}


def picture(number):
    colour = (20, 9 * number, 230) if number % 2 else (230, 9 * number, 20)
    image = Image.new("RGB", (60, 40), colour)
    image.paste("white", (9, 9, 19, 19))
    return image


def photograph(number):
    return Photograph(str(number), str(number), partial(picture, number), None)


class Data:
    training_count = 4
    photographs = tuple(map(photograph, range(6)))

    def questions(self, split):
        numbers = range(4) if split == "train" else range(4, 6)
        return [Example(one, Question(ASKED[style][one % 2], style), "") for one in numbers for style in ASKED]


def fit(base, folder, on_epoch=lambda *_: None, parent=None, **changes):
    folder.mkdir(exist_ok=True)
    settings = {"epochs": 2, "patience": 99, "learning_rate": 7e-3, "precision": "fp32"} | changes
    recipe = Adapted().configured({"base": base, **settings})
    fitted = recipe.fit(Training(Data(), folder, folder, 0, "cpu", parent, on_epoch))
    write_card(folder, fitted.card)
    return recipe, fitted


@pytest.fixture(scope="module")
def tuned(once, tmp_path_factory):
    """For an architecture: its adapter, and a folder with the whole model, into which plain peft has merged that."""

    @cache
    def tune(architecture):
        base, folder = tiny_chat(once, architecture), tmp_path_factory.mktemp(architecture)
        recipe, fitted = fit(base, folder, epochs=10)
        whole = PeftModel.from_pretrained(AutoModelForImageTextToText.from_pretrained(base), folder)
        whole.merge_and_unload().save_pretrained(folder / "merged")
        AutoProcessor.from_pretrained(base).save_pretrained(folder / "merged")
        return SimpleNamespace(recipe=recipe, fitted=fitted, folder=folder, merged=str(folder / "merged"))

    return tune


@pytest.fixture(autouse=True)
def no_earlier_replies(monkeypatch, tmp_path):
    monkeypatch.setenv("VQG_REPLY_CACHE", str(tmp_path / "replies"))


@pytest.fixture
def copy(once, tmp_path):
    """A base model to change."""
    return shutil.copytree(tiny_chat(once, "llava"), tmp_path / "base")


def logits_in_one_row(network, tree, tokens):
    """What precedes each token and follows the last, by transformers' own pass with no cache."""
    inputs, start = dict(tree.inputs), tree.prompt_end
    for name, values in inputs.items():
        if values.shape == (1, start + 1):
            more = torch.tensor([tokens]) if name == "input_ids" else values[:, -1:].expand(1, len(tokens))
            inputs[name] = torch.cat([values, more], 1)
    return network(**inputs, use_cache=False).logits[0, start:]


@pytest.mark.filterwarnings("error::UserWarning")  # peft only warns of tensors that it did not find.
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_tree_has_the_loss_gradients_and_logits_of_plain_peft_on_a_row_for_each_question(
    once, architecture, tmp_path
):
    base = tiny_chat(once, architecture)
    decoder = PlainDecoder(base, CPU, torch.float32)
    adapter, pixels = Adapter(decoder, Adapted(base)), decoder.seen(photograph(0))
    for seed, parameter in enumerate(adapter.parameters):
        parameter.data.normal_(std=0.1, generator=torch.Generator().manual_seed(seed))
    adapter.save(tmp_path)
    theirs = PeftModel.from_pretrained(AutoModelForImageTextToText.from_pretrained(base), tmp_path, is_trainable=True)
    questions = list(map(decoder.encode, ["How old is the house?", "How old is the car there?", "Why?", "Why?", "?"]))
    tree = decoder.tree(pixels, TUNED["natural"])
    rows = [logits_in_one_row(theirs, tree, one) for one in questions]
    targets = torch.tensor([token for one in questions for token in one])
    expected = cross_entropy(torch.cat([row[:-1] for row in rows]), targets, reduction="sum")
    loss = summed_loss(decoder, [Lesson(0, "natural", questions)], [pixels])
    torch.testing.assert_close(loss, expected)
    their_gradients = torch.autograd.grad(expected, [one for one in theirs.parameters() if one.requires_grad])
    torch.testing.assert_close(torch.autograd.grad(loss, adapter.parameters), their_gradients, atol=1e-3, rtol=1e-3)

    asking = PlainDecoder(base, CPU, torch.float32)
    add_adapter(asking, tmp_path, Adapted.scale)
    nodes, length = [tree.prompt_end] * 2, len(questions[0])
    asking([tree], [nodes])
    for tokens in zip(*questions[:2], strict=False):  # They share a row of the cache, and then part.
        nodes = [tree.grow(node, token) for node, token in zip(nodes, tokens, strict=True)]
        stepped = asking([tree], [nodes])
    torch.testing.assert_close(stepped, torch.stack([row[length] for row in rows[:2]]), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("architecture", TAUGHT)
def test_it_learns_each_style_from_the_picture_and_says_the_same_as_a_chat_model(tuned, architecture, monkeypatch):
    model, unseen = tuned(architecture), [photograph(6), photograph(7)]
    proposer, chat = model.recipe.load(model.folder, Runtime()), LocalChat(model.merged, Runtime())
    for style, expected in ASKED.items():
        written = proposer.propose(unseen, Request(parse_sampler("greedy"), style))
        assert tuple(one.texts[0] for one in written) == expected
        assert tuple(chat.replies(Prompt(one, TUNED[style], str, 20) for one in unseen)) == expected
    monkeypatch.setattr("vqg_models.generators.chat._wording", lambda *_: TUNED["natural"])  # It knows no other words.
    (answer,) = vqg.load(base=model.merged).ask(picture(7), 1)
    assert answer["questions"] == [ASKED["natural"][1]]
    assert model.fitted.facts["val_loss"] == min(epoch["val_loss"] for epoch in model.fitted.history)
    assert all("language_model.layers." in name for name in load_file(model.folder / ADAPTER))


def test_candidates_depend_on_no_neighbour_and_obey_a_prefix(tuned):
    model, request = tuned("qwen"), Request(parse_sampler("diverse-5"))
    decoder = model.recipe.load(model.folder, Runtime()).language

    def propose(photographs, request=request):
        return PlainProposer(decoder, Drawing(samples=60, temperature=3)).propose(photographs, request)

    tall = replace(photograph(1), picture=lambda: picture(1).resize((30, 90)))  # It has other positions.
    together = propose([photograph(0), tall])
    assert len(together[0]) > 1
    assert propose([tall, photograph(0)])[::-1] == together
    (started,) = propose([photograph(0)], replace(request, prefix=("what", "color")))
    assert started.texts
    assert all(text.startswith("What color") for text in started.texts)


def test_a_resumed_run_equals_an_unbroken_one_and_a_child_starts_from_its_parent(tuned, tmp_path):
    def crash(epoch, _):
        if epoch["epoch"] == 2:
            raise KeyboardInterrupt

    parent = tuned("gemma")
    base, redone = parent.recipe.base, []
    with pytest.raises(KeyboardInterrupt):
        fit(base, tmp_path / "broken", crash)
    _, resumed = fit(base, tmp_path / "broken", lambda epoch, _: redone.append(epoch["epoch"]))
    _, unbroken = fit(base, tmp_path / "unbroken")
    assert (redone, resumed.history) == ([2], unbroken.history)
    assert (tmp_path / "broken" / ADAPTER).read_bytes() == (tmp_path / "unbroken" / ADAPTER).read_bytes()
    _, child = fit(base, tmp_path / "child", parent=parent.folder, learning_rate=1e-9, epochs=1)
    assert child.facts["val_loss"] == pytest.approx(parent.fitted.facts["val_loss"], rel=1e-3)
    assert Adapted().continuing(parent.recipe).configured({}).needs == parent.recipe.needs


def test_a_run_stores_no_embeddings_and_its_export_asks_and_serves_what_it_scored(scenes, copy, tmp_path):
    from vqg.tasks.mlflow.serving import QuestionModel

    settings = [f"train.base={copy}", "train.max_photographs=12", "train.epochs=3", "train.learning_rate=0.01"]
    settings += ["generate.samplers=consensus", "generate.splits=test", "generate.max_photographs=2"]
    workspace, exported = Workspace(tmp_path / "workspace"), tmp_path / "model"
    run = partial(run_here, workspace, scenes, *settings, "define.vlm.judge=none", preset="vlm")
    execution = run(until="generate")
    assert not workspace.store.all("features")
    image_id, scored = next(iter(texts_in(made(execution, "generate vlm consensus"), dataset="vqg-coco").items()))
    path = scenes / f"coco/train2014/COCO_train2014_{int(image_id[5:]):012d}.jpg"
    cli_here("export", exported, "--model", "vlm", "-w", workspace.root)
    assert json.loads(cli_here("ask", path, "-n", 1, "--model", exported, "--json"))["questions"] == scored
    served = QuestionModel()
    served.load_context(SimpleNamespace(artifacts={"model": str(exported)}))
    (row,) = served.predict(None, DataFrame({"image": [b64encode(path.read_bytes()).decode()]}), {"n": 1})
    assert row["questions"] == scored

    assert not run(until="train").built
    weights = load_file(copy / "model.safetensors")
    save_file({name: one * 2 for name, one in weights.items()}, copy / "model.safetensors")
    with pytest.raises(VqgError, match="have changed since this model was made"):
        vqg.load(exported)
    assert run(until="train").built == ["train vlm"]


def test_only_smolvlms_architecture_with_its_chat_format_takes_the_fast_path(once, copy, tmp_path, monkeypatch):
    smolvlm = shutil.copytree(once("tiny-vlm", write_tiny_vlm), tmp_path / "smolvlm")
    monkeypatch.chdir(tmp_path)
    fast = Adapted().configured({"base": "smolvlm"})
    assert (fast.base, fast.needs.features) == (str(smolvlm), ("embeddings",))
    shutil.copy(copy / "tokenizer.json", smolvlm)
    assert Adapted().configured({"base": "smolvlm"}).needs.features == ()


def test_a_reply_depends_on_its_pixels_and_seed_alone_and_leaves_the_hosts_random_numbers(tuned, monkeypatch, tmp_path):
    def replies(numbers, host_seed, seed=0):
        monkeypatch.setenv("VQG_REPLY_CACHE", str(tmp_path / f"{host_seed}"))
        before = torch.manual_seed(host_seed).get_state()
        chat = LocalChat(tuned("qwen").merged, Runtime())
        named = [replace(photograph(one), id=f"{host_seed}", sha256=f"{host_seed}") for one in numbers]
        written = list(map(str, chat.replies(Prompt(one, "Ask.", str, 8, 1.2, seed) for one in named)))
        assert torch.equal(torch.get_rng_state(), before)
        return written

    together = replies(range(4), 1)
    assert replies([3, 2, 1], 2) == together[:0:-1]
    assert replies(range(4), 3, seed=9) != together


def test_a_good_reply_is_kept_and_a_bad_one_is_asked_for_again_and_then_named(tuned, tmp_path):
    def refuse(text):
        raise BadReply("no list")

    def unreadable():
        return decode(b"no picture")

    chat, good = LocalChat(tuned("gemma").merged, Runtime()), Prompt(photograph(0), TUNED["natural"], str, 20)
    broken = replace(good, photograph=replace(photograph(0), picture=unreadable))
    prompts = [replace(good, read=refuse), replace(good, max_tokens=1), broken, good, good]
    refused, cut_off, unread, first, second = chat.replies(prompts)
    assert str(refused) == "no list, in the last of 3 attempts"
    assert "cut off at 4 tokens" in str(cut_off)
    assert "not a picture" in str(unread)
    assert first == second == ASKED["natural"][0]
    assert (chat.used["requests"], chat.used["cached_replies"]) == (7, 1)


@pytest.mark.parametrize("architecture", TAUGHT)
def test_a_users_text_is_never_a_control_token_and_any_shape_of_picture_is_read(once, architecture):
    model = LocalModel(tiny_chat(once, architecture), CPU)
    control = model.tokenizer.added_tokens_decoder
    texts = "Ask.", " ".join(token.content for token in control.values())
    plain, odd = (model.inputs(scaled(Image.new("RGB", (5000, 1))), text)["input_ids"][0].tolist() for text in texts)
    assert [token for token in odd if token in control] == [token for token in plain if token in control]


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def own_code(folder):
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    edit(folder / "config.json", model_type="own", auto_map={"AutoConfig": "own.Config"})


def pickled(folder):
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()


def pickled_shards(folder):
    pickled(folder)
    (folder / local_files.SHARDS).write_text(json.dumps({"weight_map": {"lm_head.weight": "pytorch_model.bin"}}))


def without_a_tensor(folder):
    save_file(dict(list(load_file(folder / "model.safetensors").items())[1:]), folder / "model.safetensors")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "There is no folder"),
        (lambda folder: (folder / "config.json").unlink(), "config.json is missing"),
        (lambda folder: LlamaConfig().save_pretrained(folder), "a llama model, which cannot write about pictures"),
        (own_code, "needs code of its own"),
        (lambda folder: (folder / "chat_template.jinja").unlink(), "has no chat template"),
        (pickled, "reads no pickles"),
        (pickled_shards, "reads no pickles"),
        (lambda folder: edit(folder / "config.json", transformers_weights="adapter_model.bin"), "reads no pickles"),
        (lambda folder: (folder / "model.safetensors").write_text("cut"), "transformers cannot use"),
        (without_a_tensor, "lack lm_head.weight"),
    ],
)
def test_a_model_that_will_not_do_is_refused_with_the_cause(copy, damage, message):
    damage(copy)
    with pytest.raises(VqgError, match=message):
        LocalChat(str(copy), Runtime())
    assert not (copy / "ran").exists()


def test_a_name_fetches_its_descriptions_and_then_only_its_shards(tuned, monkeypatch, tmp_path):
    published, fetched = shutil.copytree(tuned("llava").merged, tmp_path / "published"), tmp_path / "fetched"
    (published / "model.safetensors").rename(published / "consolidated.safetensors")
    AutoModelForImageTextToText.from_pretrained(tuned("llava").merged).save_pretrained(published, max_shard_size="99kB")
    (published / "own.py").touch()
    fetched.mkdir()

    def download(name, allow_patterns, **_):
        if name != "someone/tiny":
            raise OSError("404")
        for pattern in allow_patterns:
            for file in published.glob(pattern):
                shutil.copy(file, fetched)
        return fetched

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    (reply,) = LocalChat("someone/tiny", Runtime()).replies([Prompt(photograph(0), TUNED["natural"], str, 20)])
    assert reply == ASKED["natural"][0]
    left = {file.name for file in published.iterdir()} - {file.name for file in fetched.iterdir()}
    assert left == {"own.py", "consolidated.safetensors"}
    with pytest.raises(VqgError, match=r"Cannot get the model someone/else .*404.* needs --server"):
        LocalChat("someone/else", Runtime())


def test_a_published_models_file_with_no_listed_digest_is_taken_from_its_revision(monkeypatch):
    monkeypatch.setattr(pretrained, "_cached_or_downloaded", lambda name, file: Path(__file__))
    assert pretrained.model_file(pretrained.SMOLVLM, "preprocessor_config.json") == Path(__file__)
