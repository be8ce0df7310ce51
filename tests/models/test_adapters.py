"""Adapters of the fast path as files: in plain peft, and as release 0.2.0 stored them."""

import pytest
import torch
from peft import PeftModel
from safetensors.torch import load_file, save_file
from tiny_vlm import write_tiny_vlm
from transformers import AutoModelForImageTextToText

from vqg_models.generators.vlm.adapter import ADAPTER, Adapter, add_adapter
from vqg_models.generators.vlm.language import Language
from vqg_models.generators.vlm.recipes import Adapted

CPU = torch.device("cpu")
PICTURE = torch.linspace(-1, 1, 4 * 64).view(4, 64)


@pytest.fixture(scope="module")
def base(once):
    return str(once("tiny-vlm", write_tiny_vlm))


def random_adapter(recipe):
    adapter = Adapter(Language(recipe.base, CPU, torch.float32), recipe)
    for seed, parameter in enumerate(adapter.parameters):
        parameter.data.normal_(std=0.1, generator=torch.Generator().manual_seed(seed))
    return adapter


@torch.no_grad()
def our_logits(recipe, folder):
    language = Language(recipe.base, CPU, torch.float32)
    if folder:
        add_adapter(language, folder, recipe.scale)
    tree = language.tree(PICTURE.numpy(), "Ask.")
    return tree, language([tree], [range(len(tree.tokens))])


@pytest.mark.filterwarnings("error::UserWarning")  # peft only warns of tensors that it did not find.
@pytest.mark.parametrize(("first_layer", "dtype"), [(0, torch.float32), (1, torch.float16)])
def test_plain_peft_gives_the_same_logits(base, tmp_path, first_layer, dtype):
    recipe = Adapted(base, rank=4, first_layer=first_layer)
    random_adapter(recipe).save(tmp_path, dtype)
    assert len(load_file(tmp_path / ADAPTER)) == 2 * 7 * (2 - first_layer)
    tree, ours = our_logits(recipe, tmp_path)
    theirs = PeftModel.from_pretrained(AutoModelForImageTextToText.from_pretrained(base), tmp_path)
    embedded = theirs.get_input_embeddings()(torch.tensor(tree.tokens))
    embedded[tree.picture_start : tree.picture_start + len(PICTURE)] = PICTURE
    torch.testing.assert_close(theirs(inputs_embeds=embedded[None]).logits[0], ours, atol=1e-4, rtol=1e-4)
    assert (ours - our_logits(recipe, None)[1]).abs().max() > 1


def test_an_adapter_as_release_0_2_stored_it_asks_the_same_and_can_be_fine_tuned(base, tmp_path):
    recipe, old = Adapted(base), tmp_path / "old"
    adapter = random_adapter(recipe)
    adapter.save(tmp_path)
    old.mkdir()
    save_file(adapter.state(), old / ADAPTER)
    assert "layers.0.self_attn.q_proj.lora_A.weight" in load_file(old / ADAPTER)
    assert torch.equal(our_logits(recipe, old)[1], our_logits(recipe, tmp_path)[1])
    child = Adapter(Language(base, CPU, torch.float32), recipe)
    child.load(old)
    torch.testing.assert_close(child.state(), adapter.state(), atol=0, rtol=0)
