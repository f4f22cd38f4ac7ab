"""Families that ship their own code, against the sizes that their publishers give."""

import pytest

from infercalc_calc.model import sizes
from infercalc_calc.model.load import load_model


def config(model_type, layers, hidden, heads, kv_heads, intermediate, vocab, **rest):
    stated = {
        "num_hidden_layers": layers,
        "hidden_size": hidden,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "intermediate_size": intermediate,
        "vocab_size": vocab,
    }
    return {"model_type": model_type, **{k: v for k, v in stated.items() if v}, **rest}


# fmt: off
CASES = {
    # name: (billions of parameters, cache bytes a token, config)
    "GLM-4-9B": (9.40, 40_960, config(
        "chatglm", 0, 4096, 32, 0, 0, 0, num_layers=40, ffn_hidden_size=13696, kv_channels=128,
        padded_vocab_size=151552, multi_query_attention=True, multi_query_group_num=2,
        add_qkv_bias=True, add_bias_linear=False, seq_length=131072, post_layer_norm=True,
        apply_query_key_layer_scaling=True, attention_softmax_in_fp32=True)),
    "Qwen-7B": (7.72, 524_288, config(
        "qwen", 32, 4096, 32, 0, 22016, 151936, kv_channels=128, no_bias=True,
        use_logn_attn=True, use_flash_attn="auto", scale_attn_weights=True)),
    "InternLM2-7B": (7.74, 131_072, config("internlm2", 32, 4096, 32, 8, 14336, 92544, bias=False)),
    "Baichuan2-7B": (7.51, 524_288, config("baichuan", 32, 4096, 32, 0, 11008, 125696)),
    "MiniCPM-2B": (2.725, 368_640, config(
        "minicpm", 40, 2304, 36, 36, 5760, 122753, scale_emb=12, dim_model_base=256,
        scale_depth=1.4)),
    "DeciLM-7B": (7.04, 34_304, config(
        "deci", 32, 4096, 32, 0, 14336, 32000,
        num_key_value_heads_per_layer=[4] * 9 + [2] * 8 + [1] * 15)),
    "DeepSeekMoE-16B": (16.38, 229_376, config(
        "deepseek", 28, 2048, 16, 16, 10944, 102400, moe_intermediate_size=1408,
        n_routed_experts=64, n_shared_experts=2, num_experts_per_tok=6, first_k_dense_replace=1,
        moe_layer_freq=1)),
    "Ling-mini-2.0": (16.26, 40_960, config(
        "bailing_moe", 20, 2048, 16, 4, 5120, 157184, moe_intermediate_size=512, num_experts=256,
        num_shared_experts=1, num_experts_per_tok=8, first_k_dense_replace=1, head_dim=128,
        use_qk_norm=True, max_window_layers=20, moe_router_enable_expert_bias=True)),
    "Hunyuan-A13B": (80.39, 131_072, config(
        "hunyuan_v1_moe", 32, 4096, 32, 8, 3072, 128167, num_experts=64, moe_topk=[8] * 32,
        moe_intermediate_size=[3072] * 32, num_shared_expert=[1] * 32, attention_head_dim=128,
        use_cla=False, cla_share_factor=2, use_mixed_mlp_moe=True, tie_word_embeddings=True)),
    "Kimi-Linear-48B": (49.12, 8064, config(
        "kimi_linear", 27, 2304, 32, 32, 9216, 163840, head_dim=72, kv_lora_rank=512,
        q_lora_rank=None, qk_nope_head_dim=128, qk_rope_head_dim=64, v_head_dim=128,
        num_experts=256, num_experts_per_token=8, num_shared_experts=1, moe_intermediate_size=1024,
        first_k_dense_replace=1, linear_attn_config={
            "full_attn_layers": [4, 8, 12, 16, 20, 24, 27], "head_dim": 128, "num_heads": 32,
            "short_conv_kernel_size": 4})),
    "MiniMax-Text-01": (456.1, 40_960, config(
        "minimax_text_01", 80, 6144, 64, 8, 9216, 200064, head_dim=128, num_local_experts=32,
        num_experts_per_tok=2, attn_type_list=([0] * 7 + [1]) * 10, shared_intermediate_size=0,
        shared_moe_mode="sigmoid", layernorm_mlp_alpha=3.55)),
    "Step-3": (316.3, 62_464, config(
        "step3_text", 61, 7168, 64, 0, 18432, 128815, num_attention_groups=1, head_dim=256,
        share_q_dim=2048, moe_num_experts=48, moe_top_k=3, moe_intermediate_size=5120,
        share_expert_dim=5120, moe_layers_enum=",".join(map(str, range(4, 60))))),
    "MiMo-V2-Flash": (308.8, 222_720, config(
        "mimo_v2_flash", 48, 4096, 64, 4, 16384, 152576, head_dim=192, v_head_dim=128,
        swa_num_key_value_heads=8, swa_head_dim=192, swa_v_head_dim=128, sliding_window=128,
        swa_num_attention_heads=64, attention_chunk_size=128, n_routed_experts=256,
        hybrid_layer_pattern=[0, 1, 1, 1, 1, 0] + [1, 1, 1, 1, 1, 0] * 7, num_experts_per_tok=8,
        moe_layer_freq=[0] + [1] * 47, moe_intermediate_size=2048,
        add_swa_attention_sink_bias=True)),
    "DBRX": (131.6, 163_840, config(
        "dbrx", 0, 0, 0, 0, 0, 100352, d_model=6144, n_layers=40, n_heads=48,
        attn_config={"kv_n_heads": 8},
        ffn_config={"ffn_hidden_size": 10752, "moe_num_experts": 16, "moe_top_k": 4})),
    "Falcon-Mamba-7B": (7.27, 0, config(
        "falcon_mamba", 64, 4096, 0, 0, 8192, 65024, expand=16, state_size=16, time_step_rank=256,
        tie_word_embeddings=False)),
    "OpenELM-270M": (0.2715, 16_128, config(
        "openelm", 0, 0, 0, 0, 0, 32000, model_dim=1280, num_transformer_layers=16, head_dim=64,
        num_query_heads=[12] * 5 + [16] * 7 + [20] * 4, num_kv_heads=[3] * 5 + [4] * 7 + [5] * 4,
        ffn_multipliers=[round(0.5 + 3.5 * i / 15, 2) for i in range(16)], ffn_dim_divisor=256,
        ffn_with_glu=True, normalize_qk_projections=True, share_input_output_layers=True,
        num_gqa_groups=4, qkv_multipliers=[0.5, 1.0])),
}
# fmt: on


@pytest.mark.parametrize("name", CASES)
def test_published_sizes(name, kv):
    billions, cache, stated = CASES[name]
    model = load_model(stated)
    assert sizes.params_text(model.architecture) == pytest.approx(billions * 1e9, rel=0.002)
    assert kv(model, 1) == cache
    assert not model.warnings


def test_blocks_that_a_search_narrowed_replaced_or_dropped(kv):
    blocks = [
        {"attention": {"n_heads_in_group": 4}, "ffn": {"ffn_mult": 3.0}},
        {"attention": {"no_op": True}, "ffn": {"ffn_mult": 1.3125}},
        {"attention": {"replace_with_linear": True}, "ffn": {"no_op": True}},
    ]
    model = load_model(config("nemotron-nas", 3, 512, 8, 0, 0, 100, block_configs=blocks))
    first = 2 * 512 * 512 + 2 * 512 * 128 + 3 * 512 * 1024 + 2 * 512
    second, third = 3 * 512 * 512 + 512, 512 * 512 + 512
    assert sizes.params_text(model.architecture) == first + second + third + 2 * 51_200 + 512
    assert (kv(model, 1), model.warnings) == (512, ())
