# The CPU speedrun: the loss of 1,000 AdamW steps of the small Llama, as early as can be. See docs/speedrun.md.
# Give it train_files.
decoder_block: speedrun
base_emb_dim: 128
base_num_query_heads: 2
base_num_kv_heads: 2
head_dim: 64
base_mlp_dim: 512
base_num_decoder_layers: 2
vocab_size: 4096
mlp_activations: [squared_relu]
use_qk_norm: true
query_pre_attn_scalar: 36
partial_rotary_factor: 0.5
rope_max_timescale: 1024
value_embeddings: true  # These two add weights, and no products.
bigram_embeddings: 32768
dtype: float32
remat_policy: none

max_target_length: 256
per_device_batch_size: 8
steps: 1000
lr_schedule_type: warmdown
warmup_steps_fraction: 0
wsd_decay_steps_fraction: 0.7
learning_rate_final_fraction: 0.05
gradient_clipping_threshold: 0
opt_type: muon
muon_type: speedrun
muon_beta_start: 0.8
muon_beta: 0.85
muon_beta_warmup_steps: 100
muon_weight_decay: 0.05
learning_rate: 0.04
adam_b1: 0.5
adam_b2: 0.995
adam_eps: 1e-10
adam_weight_decay: 0
optimizer_groups:
  - bigram_embedder learning_rate=0.06
  - embedder learning_rate=0.3
  - logits_dense learning_rate=0.015
save_checkpoint_on_start: false
