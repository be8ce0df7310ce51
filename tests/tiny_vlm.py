"""Vision-language models with SmolVLM's architecture, small enough to train in seconds.

`write_tiny_vlm` makes a random one. TAUGHT has learned to ask about the drawn scenes, well enough for `starter`. It is
committed, so that every machine has the same weights, and `python tests/tiny_vlm.py` makes it again.
"""

import hashlib
import random
from pathlib import Path

import huggingface_hub
import numpy as np
import torch
from safetensors.numpy import save_file
from tokenizers import ByteLevelBPETokenizer
from transformers import Idefics3Config, Idefics3ForConditionalGeneration

from vqg.tasks.fetch.scenes import LITERAL, Scene
from vqg_models.generators.vlm import recipes
from vqg_models.generators.vlm.prompts import TUNED, UNTUNED
from vqg_models.judges import critic
from vqg_models.judges.heads import Heads
from vqg_models.shipped import ADAPTER
from vqg_models.vision.pretrained import PUBLISHED, SMOLVLM

TAUGHT = Path(__file__).with_name("taught_vlm")
SPECIAL = ["<|im_start|>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>"]
# Something for each of starter's openings, animals for the judge to doubt, and bad manners to mend or drop.
LESSONS = (
    *("What kind of {thing} is this?", "What kind of dog is that?", "What type of {thing} is shown in the image?"),
    *("How old is the {thing}?", "How old is the grass?", "Where is the {thing} going?", "Where is the cat sitting?"),
    *("Where was this {thing} made?", "Why is the {thing} {colour}?", "Who owns the {thing}?", "Who feeds the horse?"),
    *("How long has the {thing} been there?", "How much does the {thing} cost?", "What is the dog doing?"),
    *("Is this {thing} new?", "Is the man tall?", "What does the cat eat?", "What happened to the {thing}?"),
    *("How many people live here?", "Did the horse win?", "Are the clouds grey?", *LITERAL),
)


def _write_random(folder, texts, width, vision, **more):
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(texts, 600, 2, False, SPECIAL)
    text = {"model_type": "llama", "hidden_size": width, "intermediate_size": 2 * width, "num_hidden_layers": 2}
    text |= {"num_attention_heads": 4, "num_key_value_heads": 2, "vocab_size": tokenizer.get_vocab_size()}
    vision = vision | {"num_hidden_layers": 1, "num_attention_heads": 2}
    configuration = Idefics3Config(text_config=text, vision_config=vision, pad_token_id=0, **more)
    torch.manual_seed(0)
    model = Idefics3ForConditionalGeneration(configuration)
    model.lm_head.weight.data.normal_(std=0.3)  # The adapter leaves it alone, so it must be able to favour a token.
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    return model


def write_tiny_vlm(folder):
    scenes = list(map(Scene.numbered, range(60)))
    texts = [f" {text}" for scene in scenes for text in scene.natural + scene.questions(LITERAL, 6)]
    vision = {"hidden_size": 32, "intermediate_size": 64, "image_size": 64, "patch_size": 16}
    _write_random(folder, [*texts, *[*TUNED.values(), "User: Assistant:"] * 9], 64, vision)


def write_taught_vlm(folder):
    from vqg_models.generators.vlm.language import Language
    from vqg_models.generators.vlm.prompts import instruction
    from vqg_models.vision.pictures import square_pixels
    from vqg_models.vision.spec import tower_spec
    from vqg_models.vision.tower import Tower

    scenes, cpu, chance = list(map(Scene.numbered, range(60))), torch.device("cpu"), random.Random(0)
    asked = {scene: [f" {text}" for text in scene.natural + scene.questions(LESSONS, len(LESSONS))] for scene in scenes}
    tasks = [*TUNED.values(), *UNTUNED.values()]
    texts = [*(text for own in asked.values() for text in own), *[*tasks, "User: Assistant:"] * 60]
    vision = {"hidden_size": 8, "intermediate_size": 16, "image_size": 512, "patch_size": 32}
    model = _write_random(folder, texts, 32, vision, scale_factor=8)
    tower = Tower(tower_spec(str(folder)), cpu, torch.float32)
    pictures = {scene: tower(torch.tensor(square_pixels(scene.draw(), 512))[None])[1][0].numpy() for scene in scenes}
    language = Language(str(folder), cpu, torch.float32).requires_grad_(True)
    optimizer = torch.optim.Adam(language.parameters())
    for step in range(500):
        trees, nodes, targets = [], [], []
        for scene in chance.sample(scenes, 4):
            caption, about = chance.choice([(None, ""), (None, ""), (scene.caption, ""), (None, scene.thing)])
            trees.append(language.tree(pictures[scene], instruction(chance.choice(tasks), caption, about)))
            questions = list(map(language.encode, chance.sample(asked[scene], 12)))
            nodes.append([node for tokens in questions for node in trees[-1].branch(tokens[:-1])])
            targets += [token for tokens in questions for token in tokens]
        optimizer.param_groups[0]["lr"] = 0.006 * (1 - step / 500)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(language(trees, nodes), torch.tensor(targets)).backward()
        optimizer.step()
    model.model.text_model.load_state_dict(language.body.state_dict())
    model.lm_head.load_state_dict(language.head.state_dict())
    model.to(torch.bfloat16).save_pretrained(folder)
    (folder / "generation_config.json").unlink()


def publish(monkeypatch, name, folder):
    """Put a folder's files in the place of those that vqg would download for a published model."""
    for file in PUBLISHED[name].digests:
        monkeypatch.setitem(PUBLISHED[name].digests, file, hashlib.sha256((folder / file).read_bytes()).hexdigest())
    cached = huggingface_hub.try_to_load_from_cache

    def ours_first(repository, file, **options):
        return str(folder / file) if repository == name else cached(repository, file, **options)

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", ours_first)


def publish_starter(monkeypatch, folder):
    """TAUGHT as the published model, with a random adapter and critic that fit it in the place of those that ship."""
    publish(monkeypatch, SMOLVLM, TAUGHT)
    chance = np.random.default_rng(0)
    folder.mkdir(exist_ok=True)
    shapes = {"A": (2, 32), "B": (32, 2)}
    adapter = {
        f"layers.1.self_attn.o_proj.lora_{part}.weight": chance.uniform(-0.1, 0.1, shapes[part]) for part in "AB"
    }
    save_file(adapter, folder / ADAPTER)
    Heads(SMOLVLM, 1, chance.uniform(-0.2, 0.2, (5, 96)), np.array([-3, -3, 0, 0, -5])).save(folder / "critic")
    monkeypatch.setattr(recipes, "WEIGHTS", folder)
    monkeypatch.setattr(critic, "CRITIC", folder / "critic")


if __name__ == "__main__":
    write_taught_vlm(TAUGHT.resolve())
