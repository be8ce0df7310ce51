"""A random vision-language model with SmolVLM's architecture, small enough to train in seconds."""

import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import Idefics3Config, Idefics3ForConditionalGeneration

from vqg.tasks.fetch.scenes import LITERAL, Scene
from vqg_models.generators.vlm.prompts import TUNED

SPECIAL = ["<|im_start|>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>"]


def write_tiny_vlm(folder):
    scenes = list(map(Scene.numbered, range(60)))
    texts = [f" {text}" for scene in scenes for text in scene.natural + scene.questions(LITERAL, 6)]
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator([*texts, *[*TUNED.values(), "User: Assistant:"] * 9], 600, 2, False, SPECIAL)
    text = {"model_type": "llama", "hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2}
    text |= {"num_attention_heads": 4, "num_key_value_heads": 2, "vocab_size": tokenizer.get_vocab_size()}
    vision = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    configuration = Idefics3Config(
        text_config=text, vision_config=vision | {"image_size": 64, "patch_size": 16}, pad_token_id=0
    )
    torch.manual_seed(0)
    model = Idefics3ForConditionalGeneration(configuration)
    model.lm_head.weight.data.normal_(std=0.3)  # The adapter leaves it alone, so it must be able to favour a token.
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
