"""A small BERT that knows which words belong to which topic, and texts that use those words."""

import json
import random
import string
from itertools import cycle

import numpy as np
from safetensors.numpy import save_file

TOPICS = ("sport", "cookery", "banking", "weather", "music")
WIDTH, HEADS, LAYERS = 32, 4, 2


def _words(count, seed):
    choose = random.Random(seed).choices
    return ["".join(choose("bcdfghjklmnpqrtvwz", k=7)) for _ in range(count)]


WORDS = {topic: [topic, *_words(200, topic)] for topic in TOPICS}
FILLER = _words(40, "filler")


def stories(count, seed=0, part=slice(1, 100)):
    """Records with one topic each, whose words are so many that few texts share one."""
    rng = random.Random(seed)
    return [
        {
            "id": f"{seed}-{n}",
            "text": " ".join(rng.choices(WORDS[topic][part], k=2) + rng.choices(FILLER, k=3)),
            "labels": [topic],
        }
        for n, topic in zip(range(count), cycle(TOPICS))
    ]


def tiny_teacher(folder, model_type="bert"):
    rng = np.random.default_rng(0)
    letters = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *letters, *FILLER]
    table = [rng.normal(0, 1, (len(tokens), WIDTH))]
    for words in WORDS.values():
        tokens += words
        table.append(rng.normal(0, 1, WIDTH) + rng.normal(0, 0.4, (len(words), WIDTH)))
    weights = {
        "embeddings.word_embeddings.weight": np.vstack(table),
        "embeddings.position_embeddings.weight": rng.normal(0, 0.1, (130, WIDTH)),
        "embeddings.token_type_embeddings.weight": rng.normal(0, 0.1, (2, WIDTH)),
    }
    norms, dense = ["embeddings"], {}
    for layer in (f"encoder.layer.{n}" for n in range(LAYERS)):
        norms += [f"{layer}.attention.output", f"{layer}.output"]
        for part in "self.query", "self.key", "self.value", "output.dense":
            dense[f"{layer}.attention.{part}"] = WIDTH, WIDTH
        dense[f"{layer}.intermediate.dense"] = 2 * WIDTH, WIDTH
        dense[f"{layer}.output.dense"] = WIDTH, 2 * WIDTH
    for name, shape in dense.items():
        weights[f"{name}.weight"] = rng.normal(0, 0.12, shape)
        weights[f"{name}.bias"] = rng.normal(0, 0.1, shape[0])
    for name in norms:
        weights[f"{name}.LayerNorm.weight"] = rng.normal(1, 0.1, WIDTH)
        weights[f"{name}.LayerNorm.bias"] = rng.normal(0, 0.1, WIDTH)

    config = {
        "model_type": model_type,
        "hidden_act": "gelu",
        "num_hidden_layers": LAYERS,
        "num_attention_heads": HEADS,
        "layer_norm_eps": 1e-12,
        "pad_token_id": 1,
    }
    tokeniser = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {token: number for number, token in enumerate(tokens)},
        },
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokeniser))
    save_file({k: v.astype(np.float32) for k, v in weights.items()}, folder / "model.safetensors")
    return folder
