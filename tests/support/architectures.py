"""A tiny random model of any architecture of transformers, by shrinking its configuration."""

import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from agreebase.ingest.scoring.causal.backend import auto_class

NAMES = sorted({*MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, "mistral3"})

_SIZES = {
    64: """
        hidden_size d_model n_embd n_embed emb_dim dim embedding_size word_embed_proj_dim lru_width
        embedding_dim out_hidden_size output_channels ple_embed_dim input_embedding_size
        output_embedding_size
    """,
    48: """
        intermediate_size ffn_dim n_inner d_ff dff d_inner ffn_hidden_size decoder_ffn_dim
        encoder_ffn_dim dim_ff moe_intermediate_size shared_expert_intermediate_size
        shared_intermediate_size intermediate_size_mlp mlp_dim dense_intermediate_size
        expert_ffn_hidden_size first_dense_intermediate_size mlp_only_intermediate_size
        moe_shared_expert_intermediate_size shared_experts_intermediate_size feed_forward_size
    """,
    16: """
        head_dim v_head_dim qk_head_dim global_head_dim swa_head_dim index_head_dim linear_head_dim
        dim_head d_head linear_key_head_dim linear_value_head_dim kv_channels attention_head_size
        kv_lora_rank q_lora_rank o_lora_rank hidden_size_per_layer_input hc_lowrank indexer_head_dim
        laurel_rank pronunciation_embed_dim shape_embed_dim mamba_chunk_size chunk_size
        vision_output_dim projector_input_dim projector_output_dim
    """,
    12: "sliding_window window_size",
    8: "qk_rope_head_dim qk_nope_head_dim rotary_dim mamba_d_state ssm_state_size state_size",
    4: """
        num_hidden_layers n_layer n_layers num_layers decoder_layers encoder_layers
        num_attention_heads n_head n_heads num_heads attention_heads decoder_attention_heads
        encoder_attention_heads num_key_value_heads num_kv_heads swa_num_attention_heads
        swa_num_key_value_heads linear_num_heads linear_num_key_heads linear_num_value_heads
        index_n_heads num_experts num_local_experts n_routed_experts moe_num_experts zero_expert_num
    """,
    2: "num_experts_per_tok num_experts_per_token moe_topk moe_k top_k_experts",
    1: "n_group topk_group first_k_dense_replace n_shared_experts depth",
}
"""The names of the settings that get each size."""
_SMALL = {name: size for size, names in _SIZES.items() for name in names.split()}
_UNSET = {
    "head_dim",
    "num_key_value_heads",
    "num_experts_per_tok",
    "n_routed_experts",
    "n_shared_experts",
}
"""Some configurations have no default for these, and need one."""

_ROPE = {"rope_type": "default", "rope_theta": 10_000.0}
_INDEXER = {
    "indexer_n_heads": 2,
    "indexer_kv_heads": 1,
    "indexer_head_dim": 16,
    "indexer_budget": 64,
}
_BYTES = {"hidden_size_global": 64}
_EXCEPTIONS = {
    "bailing_hybrid": {"n_group": 1, "num_local_experts": 16, "layer_group_size": 2},
    "blt": {"encoder_hash_byte_group_vocab": 101},
    "blt_local_decoder": _BYTES,
    "blt_local_encoder": _BYTES,
    "cohere_compass_text": {
        "rope_parameters": {"full_attention": _ROPE | {"mrope_section": [2, 2, 4]}}
    },
    "dbrx": {
        "attn_config": {"rope_theta": 10_000.0, "clip_qkv": 8.0},
        "ffn_config": {"ffn_hidden_size": 48},
    },
    "dots3_note_audio_encoder": {
        "adapter_input_size": 64,
        "adapter_out_dim": 64,
        "downsample_hidden_size": 16,
    },
    "dots3_note_text": {"layer_types": ["full_attention"] * 4},
    "dots3_note_vision_encoder": {
        "mlp_layer_types": ["dense"] * 4,
        "adapter_in_dim": 64,
        "adapter_out_dim": 64,
    },
    "gemma3n_text": {"intermediate_size": 48, "num_kv_shared_layers": 0},
    "gpt_neo": {"attention_types": [[["global", "local"], 2]]},
    "kolibri1_1": {"index_num_heads": 1},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"] * 2},
    "mamba2": {"num_heads": 8, "n_groups": 1},
    "mimo_v2_flash": {"num_key_value_heads": 2},
    "modernbert-decoder": {"local_attention": 24},
    # Its attention has no window: this is its context, as in the real one.
    "moshi": {"sliding_window": 3000},
    "phi4_multimodal_audio": {"num_blocks": 1},
    "qwen4_exp_text": _INDEXER | {"indexer_compress_ratio": 4},
    "reformer": {"axial_pos_embds_dim": (16, 48), "attn_layers": ["local"] * 4},
    "rwkv": {"attention_hidden_size": 64},
    "xlm": {"causal": True},
    "xlstm": {"hidden_size": 128, "embedding_dim": 128},
    "xmod": {"default_language": "en_XX"},
    "zamba": {"layers_block_type": ["mamba", "hybrid"] * 2},
    "zamba2": {"layers_block_type": ["mamba", "hybrid"] * 2},
    "zaya": {"num_experts_per_tok": 1},
}
"""By architecture, what the general rule leaves inconsistent."""
_COMMON = {
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "is_decoder": True,
    "initializer_range": 0.2,
}
"""For each configuration that has such a setting."""


def _small_settings(config_class, n_pieces):
    default = config_class()
    defaults = default.to_dict()
    small = {}
    for name, value in defaults.items():
        is_size = isinstance(value, int) or (value is None and name in _UNSET)
        if name in _COMMON:
            small[name] = _COMMON[name]
        elif is_size and "vocab_size" in name:
            small[name] = n_pieces
        elif is_size and name in _SMALL:
            small[name] = _SMALL[name]
    if defaults.get("qk_rope_head_dim"):
        small["head_dim"] = small["qk_rope_head_dim"]
    for name in config_class.sub_configs:
        part = getattr(default, name, None)
        if part is not None:
            small[name] = _small_settings(type(part), n_pieces) | {"model_type": part.model_type}
    return small | _EXCEPTIONS.get(config_class.model_type, {})


def shrunk(name, n_pieces):
    """Return a tiny causal model of the architecture that transformers lists by this name."""
    config_class = transformers.CONFIG_MAPPING[name]
    config = config_class(**_small_settings(config_class, n_pieces))
    torch.manual_seed(0)
    return auto_class(config).from_config(config, dtype=torch.float32).eval()
