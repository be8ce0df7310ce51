"""Random vision-language models of several architectures, each with its own processor and chat format."""

import torch
import transformers as hf
from tokenizers import ByteLevelBPETokenizer

from vqg.tasks.fetch.scenes import LITERAL, Scene
from vqg_models.generators.vlm.prompts import TUNED

WIDTH = 32
TOWER = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
TOWER |= {"image_size": 32, "patch_size": 8}


def _template(start, before, image, after, reply):
    """`before` opens a turn, `after` closes it, and `reply` is the prompt for the model's own."""
    parts = "{% for part in turn.content %}{{ '" + image + "' if part.type == 'image' else part.text }}{% endfor %}"
    turns = "{% for turn in messages %}{{ " + before + " }}" + parts + "{{ '" + after + "' }}{% endfor %}"
    return start + turns + "{% if add_generation_prompt %}{{ '" + reply + "' }}{% endif %}"


def _tokenizer(end, *special, **named):
    scenes = map(Scene.numbered, range(60))
    texts = [text for scene in scenes for text in scene.natural + scene.questions(LITERAL, 6)]
    learner = ByteLevelBPETokenizer()
    texts += [*(f" {text}" for text in texts), *[*TUNED.values(), "user assistant model"] * 9]
    learner.train_from_iterator(texts, 600, 2, False, ["<pad>", end, *special, *named.values()])
    return hf.TokenizersBackend(
        tokenizer_object=learner._tokenizer, pad_token="<pad>", eos_token=end, extra_special_tokens=named
    )


def _text(tokenizer, **more):
    sizes = {"hidden_size": WIDTH, "intermediate_size": 2 * WIDTH, "num_hidden_layers": 2, "head_dim": 16}
    sizes |= {"num_attention_heads": 2, "num_key_value_heads": 1, "vocab_size": len(tokenizer)}
    return sizes | {"pad_token_id": 0, "eos_token_id": 1, "bos_token_id": None, "initializer_range": 0.15} | more


def _qwen_parts(processor_class):
    image = "<|vision_start|><|image_pad|><|vision_end|>"
    names = {"image_token": "<|image_pad|>", "video_token": "<|video_pad|>"}
    names |= {"vision_start_token": "<|vision_start|>", "vision_end_token": "<|vision_end|>"}
    tokenizer = _tokenizer("<|im_end|>", "<|im_start|>", **names)
    template = _template("", "'<|im_start|>' + turn.role + '\n'", image, "<|im_end|>\n", "<|im_start|>assistant\n")
    pictures = hf.Qwen2VLImageProcessor(size={"shortest_edge": 28 * 28, "longest_edge": 84 * 84})
    processor = processor_class(pictures, tokenizer, hf.Qwen2VLVideoProcessor(), chat_template=template)
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": WIDTH}
    ids = {f"{name}_id": tokenizer.convert_tokens_to_ids(token) for name, token in names.items()}
    return processor, vision | {"patch_size": 14}, ids


def _qwen():
    """Its positions have three axes, and a picture's tokens depend on its shape."""
    processor, vision, ids = _qwen_parts(hf.Qwen2_5_VLProcessor)
    text = _text(processor.tokenizer, rope_parameters={"rope_type": "default", "mrope_section": [2, 3, 3]})
    return processor, hf.Qwen2_5_VLConfig(text_config=text, vision_config=vision, **ids)


def _hybrid():
    """Qwen3.5. Some of its layers keep a running state in place of keys and values."""
    processor, vision, ids = _qwen_parts(hf.Qwen3VLProcessor)
    linear = {f"linear_{name}": 8 for name in ("key_head_dim", "value_head_dim")}
    linear |= {f"linear_num_{name}_heads": 2 for name in ("key", "value")}
    rope = {"rope_type": "default", "mrope_section": [2, 1, 1], "partial_rotary_factor": 0.5}
    text = _text(processor.tokenizer, layer_types=["linear_attention", "full_attention"], rope_parameters=rope)
    return processor, hf.Qwen3_5Config(text_config=text | linear, vision_config=vision, **ids)


def _gemma():
    """It has a sliding window, a picture's tokens all see each other, and a turn does not end with its `eos_token`."""
    names = {"boi_token": "<start_of_image>", "eoi_token": "<end_of_image>", "image_token": "<image_soft_token>"}
    tokenizer = _tokenizer("<eos>", "<bos>", "<start_of_turn>", "<end_of_turn>", **names)
    role = "'<start_of_turn>' + turn.role.replace('assistant', 'model') + '\n'"
    template = _template("<bos>", role, "<start_of_image>", "<end_of_turn>\n", "<start_of_turn>model\n")
    pictures = hf.Gemma3ImageProcessor(size={"height": 32, "width": 32})
    text = _text(tokenizer, sliding_window=12, layer_types=["sliding_attention", "full_attention"])
    ids = {f"{name}_index": tokenizer.convert_tokens_to_ids(token) for name, token in names.items()}
    configuration = hf.Gemma3Config(text_config=text, vision_config=TOWER, mm_tokens_per_image=4, **ids)
    return hf.Gemma3Processor(pictures, tokenizer, template, image_seq_length=4), configuration


def _llava():
    """Its replies start with a space."""
    tokenizer = _tokenizer("</s>", image_token="<image>")
    template = _template("", "turn.role + ': '", "<image>\n", "</s>", "assistant:")
    pictures = hf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32)
    processor = hf.LlavaProcessor(pictures, tokenizer, 8, "default", template, num_additional_image_tokens=1)
    text, vision = _text(tokenizer, model_type="llama"), TOWER | {"model_type": "clip_vision_model"}
    more = {"image_token_index": tokenizer.image_token_id, "vision_feature_layer": -1}
    return processor, hf.LlavaConfig(text_config=text, vision_config=vision, **more)


ARCHITECTURES = {"qwen": _qwen, "gemma": _gemma, "llava": _llava, "hybrid": _hybrid}


def write_tiny_chat(architecture, folder):
    processor, configuration = ARCHITECTURES[architecture]()
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = hf.AutoModelForImageTextToText.from_config(configuration)
        for name, weight in model.named_parameters():  # As they start, these would hardly pass on the picture.
            if weight.ndim == 2 and ("projector" in name or "merger" in name):
                weight.data.normal_(std=0.25)
        model.lm_head.weight.data.normal_(std=0.6)  # The adapter leaves it alone, so it must be able to favour a token.
    model.save_pretrained(folder)
    processor.save_pretrained(folder)


def tiny_chat(once, architecture):
    """The folder of one, given the fixture `once`."""
    return str(once(f"tiny-{architecture}", lambda folder: write_tiny_chat(architecture, folder)))
