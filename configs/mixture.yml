# quickstart.yml with experts. Two of eight run for each token, so a step has the same FLOPs but for the routers'.
base_config: quickstart.yml
decoder_block: qwen3_moe
num_experts: 8
num_experts_per_tok: 2
base_moe_mlp_dim: 192
load_balance_loss_weight: 0.02
