# 64 experts, of which a token takes 4: 113 million parameters, and 19 million active.
decoder_block: mixtral
base_emb_dim: 512
base_num_query_heads: 8
base_num_kv_heads: 8
head_dim: 64
num_experts: 64
num_experts_per_tok: 4
base_mlp_dim: 256
base_moe_mlp_dim: 256
base_num_decoder_layers: 4
vocab_size: 8192
logits_via_embedding: false
per_device_batch_size: 8
max_target_length: 512
dtype: float32
dataset_type: synthetic
enable_checkpointing: false
