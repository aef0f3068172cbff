"""Tiny models with random weights, and small tokenizers of each family.

The released versions of agreebase run on this module too, so it imports nothing of ours.
"""

import json
from functools import cache

import torch
import transformers
from tokenizers import (
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

TEXT = [
    "Les amis que mon père a rencontrés sont partis, "
    "et les lettres qu'ont écrites ses sœurs sont là.",
    "La maison du juge qu’il avait visitée pendant l'été était isolée ; le cœur n'y est pas !",
    "Voilà les paquets de linge que nous avons portés après la fête : "
    "où sont-ils ? À Noël, dit-elle.",
    "The keys to the cabinet are here. "
    "abcdefghijklmnopqrstuvwxyz ABCDEFGHIJKLMNOPQRSTUVWXYZ âçêîôûùÉ",
] * 3
_EACH_LETTER_WITHIN_A_WORD = " ".join(
    f"a{letter}" for letter in "abcdefghijklmnopqrstuvwxyzâçêîôûùé"
)
_SPECIAL = ["<unk>", "<s>", "</s>"]

_COMMON = {
    "hidden_size": 32,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "max_position_embeddings": 256,
}
_LLAMA = _COMMON | {"intermediate_size": 48, "num_key_value_heads": 2}
CONFIGS = {
    "gpt2": _COMMON,
    "llama": _LLAMA,
    "gpt_neox": _COMMON | {"intermediate_size": 48},
    "opt": _COMMON | {"ffn_dim": 48, "word_embed_proj_dim": 16, "init_std": 0.2},
    "mistral": _LLAMA | {"sliding_window": 9},
    "gemma2": {
        **_LLAMA,
        "sliding_window": 9,
        "head_dim": 8,
        "attn_logit_softcapping": 2.0,
        "final_logit_softcapping": 3.0,
    },
    "qwen2": _LLAMA | {"sliding_window": 9, "use_sliding_window": True, "max_window_layers": 1},
    "gpt_neo": {
        **_COMMON,
        "num_hidden_layers": 2,
        "attention_types": [[["global", "local"], 1]],
        "window_size": 12,
    },
    "bloom": {"hidden_size": 32, "n_layer": 3, "n_head": 4},
    "mpt": {"d_model": 32, "n_layers": 3, "n_heads": 4, "max_seq_len": 256},
    "mamba": {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4},
    "mixtral": _LLAMA | {"num_local_experts": 4},
    "qwen3_next": {
        **_LLAMA,
        "num_hidden_layers": 4,
        "head_dim": 8,
        "num_experts": 4,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": 16,
        "shared_expert_intermediate_size": 16,
        "linear_key_head_dim": 8,
        "linear_value_head_dim": 8,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 4,
    },
}
_BERT = _COMMON | {"intermediate_size": 48}
MASKED = {
    "bert": _BERT,
    "roberta": _BERT | {"max_position_embeddings": 258},
    "distilbert": {
        "dim": 32,
        "n_layers": 3,
        "n_heads": 4,
        "hidden_dim": 48,
        "max_position_embeddings": 256,
    },
    "albert": _BERT | {"embedding_size": 16},
    "electra": _BERT | {"embedding_size": 16},
    "modernbert": _BERT | {"local_attention": 8, "cls_token_id": 1, "sep_token_id": 2},
    "deberta-v2": _BERT,
    "convbert": _BERT | {"embedding_size": 32},
}


def tokenizer(kind):
    """Return a new tokenizer of transformers: `bytes`, `sentencepiece` or `lowercase`.

    With `+start` after that name, it puts the start token first by itself. With `+mask`, it is a
    masked model's.
    """
    family, _, extra = kind.partition("+")
    backend = Tokenizer.from_str(_trained(family))
    special = {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"}
    if extra:
        template = "<s> $A </s>" if extra == "mask" else "<s> $A"
        backend.post_processor = processors.TemplateProcessing(
            template, special_tokens=[("<s>", 1), ("</s>", 2)]
        )
    if extra == "mask":
        special["mask_token"] = "<mask>"
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **special)


@cache
def _trained(family):
    """Return a family's tokenizer as JSON."""
    untrained = {"bytes": _byte_level, "sentencepiece": _sentencepiece, "lowercase": _word_piece}
    backend, trainer = untrained[family]()
    backend.train_from_iterator([*TEXT, _EACH_LETTER_WITHIN_A_WORD], trainer)
    described = json.loads(backend.to_str())
    # SentencePiece's byte pieces belong to the vocabulary, and are not special.
    del described["added_tokens"][len(_SPECIAL) :]
    return json.dumps(described)


def _byte_level():
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    return backend, trainers.BpeTrainer(
        vocab_size=340, special_tokens=_SPECIAL, initial_alphabet=alphabet
    )


def _sentencepiece():
    backend = Tokenizer(models.BPE(unk_token="<unk>", byte_fallback=True))
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    backend.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1, 0),
        ]
    )
    byte_pieces = [f"<0x{byte:02X}>" for byte in range(256)]
    return backend, trainers.BpeTrainer(
        vocab_size=430, special_tokens=_SPECIAL + byte_pieces, limit_alphabet=45
    )


def _word_piece():
    backend = Tokenizer(models.WordPiece(unk_token="<unk>"))
    backend.normalizer = normalizers.BertNormalizer(strip_accents=False)
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.decoder = decoders.WordPiece(cleanup=False)
    return backend, trainers.WordPieceTrainer(vocab_size=150, special_tokens=_SPECIAL)


def model(architecture, n_pieces, attention="eager", seed=0):
    """Return a model of `CONFIGS` or `MASKED`.

    Its weights are drawn wide, so that a wrong mask or position shows in the scores.
    """
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(
        architecture,
        vocab_size=n_pieces,
        initializer_range=0.2,
        bos_token_id=1,
        eos_token_id=2,
        pad_token_id=0 if architecture in ("opt", *MASKED) else None,
        **(CONFIGS | MASKED)[architecture],
    )
    if architecture in MASKED:
        auto_class = transformers.AutoModelForMaskedLM
    else:
        auto_class = transformers.AutoModelForCausalLM
    return auto_class.from_config(config, attn_implementation=attention).eval()


def save(folder, architecture="llama", kind="bytes", seed=0, dtype=torch.float32):
    """Write a model and a tokenizer of this kind into a folder, and return the folder."""
    if architecture in MASKED and "+" not in kind:
        kind += "+mask"
    pieces = tokenizer(kind)
    pieces.save_pretrained(folder)
    model(architecture, len(pieces), seed=seed).to(dtype).save_pretrained(folder)
    return folder


def with_dropout(folder):
    """Turn on BPE dropout in a saved tokenizer, and return its folder."""
    path = folder / "tokenizer.json"
    described = json.loads(path.read_text())
    described["model"]["dropout"] = 0.4
    path.write_text(json.dumps(described))
    return folder


@torch.no_grad()
def save_with_planted_error(folder, kind):
    """Write a model that errs in 16 bits in a known way, and return its folder.

    A `calm` one errs little, a `sensitive` one has sharp attention, and a `loud` one exceeds the
    range of float16.
    """
    pieces = tokenizer("bytes")
    network = model("llama", len(pieces))
    network.lm_head.weight *= 3 if kind == "sensitive" else 0.1
    for block in network.model.layers:
        if kind == "sensitive":
            block.self_attn.q_proj.weight *= 100
        if kind == "loud":
            block.mlp.up_proj.weight *= 2**17
            block.mlp.down_proj.weight /= 2**17
    pieces.save_pretrained(folder)
    network.save_pretrained(folder)
    return folder
