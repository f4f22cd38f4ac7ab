"""The names under which configs state the same thing. The first stated one wins."""

_OTHER_NAMES = {
    "hidden_size": "n_embd n_embed d_model embedding_dim model_dim dim",
    "num_hidden_layers": "n_layer n_layers num_layers num_blocks num_transformer_layers",
    "vocab_size": "padded_vocab_size n_vocab",
    "max_position_embeddings": "n_positions max_seq_len seq_length max_sequence_length "
    "model_max_length max_context_length context_length n_ctx",
    "tie_word_embeddings": "tie_embedding tie_embeddings weight_tying share_input_output_layers",
    "torch_dtype": "dtype",
    # Attention
    "num_attention_heads": "n_head n_heads num_heads attention_heads num_query_heads",
    "num_key_value_heads": "num_kv_heads n_head_kv n_kv_heads kv_n_heads multi_query_group_num "
    "num_attention_groups num_query_groups",
    "swa_num_attention_heads": "num_sliding_attention_heads",
    "head_dim": "attention_head_dim kv_channels",
    "attention_bias": "use_bias bias enable_bias include_bias",
    "qkv_bias": "use_qkv_bias add_qkv_bias attention_qkv_bias",
    "attention_out_bias": "o_bias",
    "use_qk_norm": "qk_norm qk_layernorm qk_ln",
    "attn_output_gate": "use_attention_gate use_head_wise_attn_gate mla_use_output_gate",
    "sliding_window": "sliding_window_size attention_window_size window_size",
    "sliding_window_pattern": "_sliding_window_pattern global_attn_every_n_layers "
    "global_attention_every_n_layers",
    "index_head_dim": "indexer_head_dim",
    "index_n_heads": "indexer_n_heads index_num_heads",
    "index_topk": "indexer_budget",
    # Which layer is which
    "layer_types": "layers_block_type attention_layers block_types",
    "full_attention_interval": "layer_group_size",
    "attn_layer_indices": "full_attn_idxs full_attention_layers",
    "first_k_dense_replace": "num_dense_layers num_dense_blocks moe_layer_start_index "
    "n_dense_first_layers",
    "decoder_sparse_step": "interleave_moe_layer_step moe_layer_interval",
    # Feed-forward
    "intermediate_size": "ffn_dim n_inner ffn_hidden_size d_ff dff mlp_hidden_size",
    "dense_intermediate_size": "intermediate_size_mlp mlp_only_intermediate_size "
    "first_dense_intermediate_size prefix_dense_intermediate_size",
    "expansion_ratio": "intermediate_multiple_size mlp_ratio",
    "mlp_bias": "use_bias bias enable_bias add_bias_linear include_bias",
    "num_experts": "n_routed_experts num_local_experts moe_num_experts num_routed_experts",
    "num_experts_per_tok": "num_experts_per_token experts_per_token top_k_experts moe_topk "
    "moe_top_k moe_k",
    "moe_intermediate_size": "expert_ffn_hidden_size expert_intermediate_size moe_ffn_hidden_size",
    "moe_latent_size": "moe_hidden_size routed_expert_hidden_size",
    "num_shared_experts": "n_shared_experts moe_num_shared_experts num_shared_expert",
    "shared_expert_intermediate_size": "moe_shared_expert_intermediate_size "
    "shared_intermediate_size shared_experts_intermediate_size share_expert_dim share_expert_dims",
    # Recurrent layers
    "state_size": "mamba_d_state ssm_state_size mamba_state_dim d_state",
    "conv_kernel": "mamba_d_conv linear_conv_kernel_dim short_conv_kernel_size conv_L_cache "
    "conv1d_width d_conv",
    "expand": "mamba_expand",
    "n_groups": "mamba_n_groups mamba_ngroups mamba_num_groups",
    "mamba_num_heads": "mamba_n_heads n_mamba_heads",
    "mamba_head_dim": "mamba_d_head mamba_headdim",
    "time_step_rank": "mamba_dt_rank",
    "use_conv_bias": "mamba_conv_bias conv_bias",
    "mamba_ssm_cache_dtype": "mamba_ssm_dtype",
    "linear_num_key_heads": "linear_num_heads",
    "linear_key_head_dim": "linear_head_dim",
}

NAMES = {name: (name, *others.split()) for name, others in _OTHER_NAMES.items()}
