// Weft inside a program: it trains on sums that it makes up until the loss is low, and then asks the model for one.

#include <weft/weft.h>

#include <iostream>

int main() try {
  weft::TrainOptions options;
  options.args = {"run_name=sums",
                  "base_emb_dim=64",
                  "base_mlp_dim=128",
                  "base_num_query_heads=2",
                  "base_num_kv_heads=2",
                  "head_dim=32",
                  "base_num_decoder_layers=2",
                  "max_target_length=32",
                  "per_device_batch_size=8",
                  "learning_rate=0.005",
                  "steps=1000",
                  "dtype=float32"};
  options.data = [count = 0]() mutable -> std::optional<std::string> {
    if (count == 1000) return std::nullopt;
    const int a = count % 5;
    const int b = count++ / 5 % 5;
    return fmt::format(R"({{"text": "{} plus {} is {}."}})", a, b, a + b);
  };
  options.on_metrics = [](int64_t step, const std::map<std::string, double>& metrics) {
    return step < 300 || metrics.at("learning/loss") > 0.5;
  };
  const weft::TrainResult run = weft::Train(options);

  weft::Model model(run.folder);
  const std::vector<std::string> prompts{"2 plus 3 is"};
  std::cout << prompts[0] << model.Generate(prompts, {.max_new_tokens = 4})[0].text << '\n';
  return 0;
} catch (const weft::Error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
