# A Qwen 3 of about 1.2 million parameters, which two cores train in a minute. It takes from speedrun-cpu.yml all that
# transformers can load: few layers, QK norm, Muon, fast rates for the two tables, and a long warm-down.
decoder_block: qwen3
use_qk_norm: true
base_emb_dim: 160
base_num_query_heads: 5
base_num_kv_heads: 5
head_dim: 32
base_mlp_dim: 384
base_num_decoder_layers: 2
vocab_size: 2048

max_target_length: 128
per_device_batch_size: 16
steps: 500
lr_schedule_type: warmdown
warmup_steps_fraction: 0
wsd_decay_steps_fraction: 0.7
learning_rate_final_fraction: 0.05
opt_type: muon
muon_type: speedrun
muon_beta: 0.85
muon_weight_decay: 0.05
learning_rate: 0.02
adam_b1: 0.5
adam_b2: 0.995
adam_weight_decay: 0
optimizer_groups:
  - embedder learning_rate=0.3
  - logits_dense learning_rate=0.01
