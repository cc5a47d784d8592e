# A mixture of 16 experts, 2 of them active, that two cores train in minutes. docs/performance.md has its dense twin.
base_config: quickstart.yml
decoder_block: qwen3_moe
num_experts: 16
num_experts_per_tok: 2
base_moe_mlp_dim: 192
norm_topk_prob: true
load_balance_loss_weight: 0.01
per_device_batch_size: 32
