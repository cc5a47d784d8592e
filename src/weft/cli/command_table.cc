#include "weft/cli/command_table.h"

#include "weft/cli/commands.h"

namespace weft {
namespace {

constexpr Command kCommands[] = {
    {.name = "train",
     .run = TrainCommand,
     .summary = "Train a model. The same command again resumes it.",
     .usage = "  weft train [CONFIG.yml] [KEY=VALUE ...]\n",
     .examples = "  weft train my.yml run_name=a steps=2000 'train_files=books/*.txt'\n"
                 "  weft train my.yml run_name=b dataset_type=synthetic steps=10 profiler=xplane\n"
                 "  mpirun -n 4 weft train my.yml train_files=books/ ici_fsdp_parallelism=2 ici_tensor_parallelism=2\n",
     .keys = "run_name|base_output_directory|train_files|eval_files|model_name|load_parameters_path|steps|"
             "learning_rate|per_device_batch_size|max_target_length|checkpoint_period",
     .spans_processes = true},
    {.name = "sft",
     .run = SftCommand,
     .summary = "Fine-tune a model on conversations, or on prompts and their completions.",
     .usage = "  weft sft [MODEL] [CONFIG.yml] [KEY=VALUE ...]     a run's folder, a Hugging Face folder or "
              "hf://owner/name\n"
              "  The new run is out/sft. The same command again resumes it.\n",
     .examples = "  weft sft hf://HuggingFaceTB/SmolLM2-135M-Instruct train_files=chats.jsonl lora_rank=16\n"
                 "  weft sft out/a run_name=alpaca train_files=alpaca.json chat_template_path=my.jinja\n",
     .keys = "run_name|train_files|eval_fraction|num_epoch|learning_rate|lora_rank|chat_template_path",
     .spans_processes = true},
    {.name = "dpo",
     .run = DpoCommand,
     .summary = "Teach a model to prefer the chosen answer of each pair to the rejected one.",
     .usage = "  weft dpo [MODEL] [CONFIG.yml] [KEY=VALUE ...]     the new run is out/dpo\n",
     .examples = "  weft dpo out/sft train_files=pairs.jsonl\n"
                 "  weft dpo out/sft run_name=orpo train_files=pairs.jsonl algo=orpo lora_rank=16\n",
     .keys = "run_name|train_files|algo|dpo_beta|learning_rate|lora_rank",
     .spans_processes = true},
    {.name = "rl",
     .run = RlCommand,
     .summary = "Train a model on its own answers to prompts, by their rewards.",
     .usage = "  weft rl [MODEL] [CONFIG.yml] [KEY=VALUE ...]     the new run is out/rl\n",
     .examples = "  weft rl out/sft train_files=gsm8k.jsonl\n"
                 "  weft rl out/sft run_name=graded train_files=prompts.jsonl reward_program=./grade.py\n",
     .keys = "run_name|train_files|reward_program|batch_size|num_generations|max_new_tokens|lora_rank",
     .spans_processes = true},
    {.name = "distill",
     .run = DistillCommand,
     .summary = "Train a student to predict as a teacher does, on text or on conversations.",
     .usage = "  weft distill [STUDENT] [CONFIG.yml] teacher=MODEL [KEY=VALUE ...]     the new run is out/distill\n",
     .examples = "  weft distill student.yml teacher=hf://HuggingFaceTB/SmolLM2-135M 'train_files=books/*.txt'\n",
     .keys = "run_name|teacher|train_files|distill_alpha|distill_temperature|offline_data_dir",
     .spans_processes = true},
    {.name = "report",
     .run = ReportCommand,
     .summary = "Show a run, or compare runs, as one page for a browser.",
     .usage = "  weft report RUN ... [-o PAGE.html] [--check] [--tolerance loss=0.1,speed=3,memory=1]\n"
              "  weft report RUN ... --watch [--port 8765]\n"
              "  RUN is a run's folder, a log or metrics file of Weft or MaxText, or a folder of runs.\n"
              "  The first is the baseline. Two folders of runs give a case for each name in them.\n"
              "  --check prints the table, and exits with 1 if a figure is worse beyond the noise and the tolerance,\n"
              "  which is in percent. --watch serves the page to this machine, and follows the runs.\n",
     .examples = "  weft report out/a out/b -o report.html\n"
                 "  weft report maxtext.log out/a\n"
                 "  weft report main/ branch/ --check --tolerance speed=10\n"
                 "  weft report out/a --watch\n"},
    {.name = "check",
     .run = CheckCommand,
     .summary = "Compare what training would run on this hardware with a plain reference.",
     .usage = "  weft check [CONFIG.yml] [KEY=VALUE ...]     the arguments of weft train\n",
     .examples = "  weft check my.yml hardware=gpu\n"
                 "  mpirun -n 4 weft check my.yml ici_tensor_parallelism=2\n",
     .keys = "hardware|devices",
     .spans_processes = true},
    {.name = "decode",
     .run = DecodeCommand,
     .summary = "Continue a prompt, or a file of them, with a trained model.",
     .usage = "  weft decode MODEL [KEY=VALUE ...]     a run's folder, a Hugging Face folder or hf://owner/name\n"
              "  weft decode [CONFIG.yml] [KEY=VALUE ...]\n",
     .examples = "  weft decode out/a prompt=\"It was the best of\"\n"
                 "  weft decode hf://HuggingFaceTB/SmolLM2-135M-Instruct prompt=\"Gravity is\"\n"
                 "  weft decode out/a decode_sampling_strategy=nucleus decode_sampling_nucleus_p=0.9\n"
                 "  weft decode out/a prompts_file=prompts.txt > answers.jsonl\n",
     .keys = "prompt|prompts_file|max_new_tokens|decode_sampling_strategy|serve_weight_dtype",
     .spans_processes = true},
    {.name = "chat",
     .run = ChatCommand,
     .summary = "Talk with a model, or print the prompt that a chat template makes.",
     .usage =
         "  weft chat MODEL [KEY=VALUE ...]     each line of standard input is a message; /clear starts again\n"
         "  weft chat --render TEMPLATE [--tools FILE] [--no-generation-prompt] [KEY=VALUE ...]\n"
         "  --render reads a JSON array of messages. TEMPLATE is a Jinja file, a tokenizer_config.json or a model.\n",
     .examples = "  weft chat hf://HuggingFaceTB/SmolLM2-135M-Instruct system_prompt=\"Answer briefly.\"\n"
                 "  weft chat --render my.jinja 'chat_template_kwargs={\"bos_token\": \"<s>\"}' < messages.json\n",
     .keys = "system_prompt|chat_template_path|max_new_tokens|serve_weight_dtype"},
    {.name = "serve",
     .run = ServeCommand,
     .summary = "Serve a trained model behind OpenAI's API.",
     .usage = "  weft serve MODEL [KEY=VALUE ...]     a run's folder, a Hugging Face folder or hf://owner/name\n",
     .examples = "  weft serve out/a port=8000\n"
                 "  WEFT_API_KEY=... weft serve hf://HuggingFaceTB/SmolLM2-135M-Instruct host=0.0.0.0\n",
     .keys = "host|port|api_key|max_concurrent_decodes|serve_weight_dtype"},
    {.name = "export",
     .run = ExportCommand,
     .summary = "Write a model for transformers, PEFT, MaxText or llama.cpp.",
     .usage =
         "  weft export MODEL FOLDER [--format hf|orbax|peft] [KEY=VALUE ...]\n"
         "  weft export MODEL FILE --format gguf [KEY=VALUE ...]\n"
         "  MODEL is a run's folder, a checkpoint, a Hugging Face folder or hf://owner/name.\n"
         "  FOLDER must be new or empty. It reads the keys weight_dtype and tokenizer_path.\n"
         "  hf, the default, is for transformers. orbax is for MaxText, and reads scan_layers and param_scan_axis.\n"
         "  gguf is for llama.cpp and Ollama; serve_weight_dtype=int8 or int4 makes it Q8_0 or Q4_0.\n"
         "  Those merge a LoRA run's adapter. peft writes the adapter alone.\n",
     .examples = "  weft export out/a my-model\n"
                 "  weft export out/a my-small-model weight_dtype=bfloat16\n"
                 "  weft export out/a gs://bucket/for-maxtext --format orbax\n"
                 "  weft export out/sft my-adapter --format peft\n"
                 "  weft export out/a my-model.gguf --format gguf\n"},
    {.name = "eval",
     .run = EvalCommand,
     .summary = "Score a model on text, or on multiple-choice questions.",
     .usage = "  weft eval MODEL [FILE ...] [KEY=VALUE ...] [--limit N] [--json]\n"
              "  MODEL is a run's folder, a Hugging Face folder or hf://owner/name. Files may also be in eval_files.\n"
              "  --limit takes the first N items or documents of each file. The window is max_target_length.\n",
     .examples = "  weft eval out/a books/valid.txt\n"
                 "  weft eval hf://openai-community/gpt2 piqa.jsonl --limit 200 --json\n",
     .keys = "max_target_length|serve_weight_dtype"},
    {.name = "bench",
     .run = BenchCommand,
     .summary = "Time a model's prefill by length, and its generation by the number of streams.",
     .usage = "  weft bench inference MODEL [KEY=VALUE ...] [--json]\n"
              "  The inference_microbenchmark_ keys say what is timed, and the engine's keys how it runs.\n",
     .examples = "  weft bench inference hf://HuggingFaceTB/SmolLM2-135M serve_weight_dtype=int8\n"
                 "  weft bench inference out/a inference_microbenchmark_prefill_lengths=32,128 --json\n",
     .keys = "inference_microbenchmark_prefill_lengths|inference_microbenchmark_batch_sizes|threads"},
    {.name = "compile",
     .run = CompileCommand,
     .summary = "Compile a training step for GPUs or TPUs that need not be here, and show its memory.",
     .usage = "  weft compile [CONFIG.yml] [KEY=VALUE ...] [--json]\n"
              "  compile_topology names the hardware. compiled_trainstep_file keeps the step for `weft train`.\n",
     .examples = "  weft compile compile_topology=v6e-32 per_device_batch_size=1\n"
                 "  weft compile my.yml compile_topology=h100-8 compiled_trainstep_file=step.bin\n",
     .keys = "compile_topology|compile_topology_num_slices|compiled_trainstep_file"},
    {.name = "devices",
     .run = DevicesCommand,
     .summary = "List the devices that a run would use, and the plugins.",
     .usage = "  weft devices [CONFIG.yml] [KEY=VALUE ...]\n"
              "  It reads the keys hardware, pjrt_plugin and devices.\n",
     .examples = "  weft devices\n"
                 "  mpirun -n 2 weft devices hardware=gpu\n",
     .spans_processes = true},
    {.name = "plan",
     .run = PlanCommand,
     .summary = "Say whether training fits, and what it costs, without running it.",
     .usage = "  weft plan [NAME | MODEL | CONFIG.yml] [KEY=VALUE ...] [--search] [--json]\n"
              "  It plans for compile_topology, or else for this machine. Of a MODEL it needs only config.json.\n"
              "  --search ranks the meshes, remat policies and batch sizes that you leave unset.\n",
     .examples = "  weft plan my.yml devices=4\n"
                 "  weft plan model_name=llama3.1-70b compile_topology=v5p-256 per_device_batch_size=4\n"
                 "  weft plan llama3.1-8b compile_topology=h100-16 max_target_length=8192 --search\n",
     .keys = "compile_topology|devices|per_device_batch_size|max_target_length|remat_policy"},
    {.name = "models",
     .run = ModelsCommand,
     .summary = "List the built-in models, or show the weights of one.",
     .usage = "  weft models\n"
              "  weft models [NAME | MODEL | CONFIG.yml] [KEY=VALUE ...]\n"
              "  NAME is a value of model_name. MODEL is a run's folder, a Hugging Face folder or hf://owner/name.\n",
     .examples = "  weft models llama3.1-8b per_device_batch_size=1\n"
                 "  weft models hf://openai-community/gpt2\n"},
    {.name = "config",
     .run = ConfigCommand,
     .summary = "Check a config, and print it resolved as YAML.",
     .usage = "  weft config [CONFIG.yml] [KEY=VALUE ...]\n"
              "  weft config --coverage     each key of MaxText: implemented, no-effect or refused\n"
              "  weft config --reference    the reference page, as Markdown\n",
     .examples = "  weft config model_name=llama2-7b\n"
                 "  weft config my.yml steps=100 > resolved.yml\n",
     .keys = "base_config|model_name"},
    {.name = "data",
     .run = DataCommand,
     .summary = "Show the data as training will see it, or tokenize text into .bin shards.",
     .usage = "  weft data inspect [CONFIG.yml] [FILE ...] [KEY=VALUE ...] [--rows N] [--json]\n"
              "  It takes the arguments of weft train, and decodes the first N rows, or else 2.\n"
              "  weft data inspect [sft|dpo|distill] MODEL [KEY=VALUE ...] [--rows N] [--json]\n"
              "  It takes the arguments of that command, and shows which tokens carry loss.\n\n"
              "  weft data tokenize [CONFIG.yml] [FILE ...] [KEY=VALUE ...] -o PREFIX [--shard-tokens N]\n"
              "  It reads the keys tokenizer_path, train_files, train_data_columns and text_encoding.\n"
              "  It writes PREFIX_000000.bin and so on, each of N tokens, or else of 100 million.\n",
     .examples = "  weft data inspect my.yml 'train_files=web/*.jsonl,0.8;books/,0.2'\n"
                 "  weft data inspect sft hf://HuggingFaceTB/SmolLM2-135M-Instruct train_files=chats.jsonl\n"
                 "  weft data tokenize books/*.txt tokenizer_path=hf://openai-community/gpt2 -o shards/train\n"},
    {.name = "tokenizer",
     .run = TokenizerCommand,
     .summary = "Turn text into ids and back, or train a tokenizer.",
     .usage = "  weft tokenizer encode TOKENIZER [--add-special-tokens]\n"
              "  weft tokenizer decode TOKENIZER\n"
              "  Both read standard input. TOKENIZER is a tokenizer.json, a SentencePiece model, a tiktoken file,\n"
              "  a folder or hf://owner/name[@revision].\n\n"
              "  weft tokenizer train [CONFIG.yml] [FILE ...] [KEY=VALUE ...] [-o PATH]\n"
              "  It reads the keys vocab_size, train_files, train_data_columns and text_encoding.\n"
              "  PATH is a folder or a .json file; without -o it is tokenizer_path, or else the run's folder.\n",
     .examples = "  printf 'Hello world' | weft tokenizer encode hf://openai-community/gpt2\n"
                 "  echo 39 72 | weft tokenizer decode hf://openai-community/gpt2\n"
                 "  weft tokenizer train books/*.txt vocab_size=8192 -o my_tokenizer\n"},
    {.name = "completion",
     .run = CompletionCommand,
     .summary = "Print the script that completes commands, flags and keys in a shell.",
     .usage = "  weft completion bash|zsh|fish\n"
              "  To use it at once in bash or zsh, run: source <(weft completion SHELL)\n",
     .examples = "  weft completion bash > ~/.local/share/bash-completion/completions/weft\n"
                 "  weft completion zsh > ~/.zfunc/_weft\n"
                 "  weft completion fish > ~/.config/fish/completions/weft.fish\n"},
    {.name = "help",
     .run = HelpCommand,
     .summary = "Describe a command, or keys of the config.",
     .usage = "  weft help [COMMAND]\n"
              "  weft help keys     every key, with its default\n"
              "  weft help WORD     the keys that have the word in their name, or in that of their group\n",
     .examples = "  weft help train\n"
                 "  weft help learning_rate\n"
                 "  weft help monitoring\n"},
};

}  // namespace

std::span<const Command> Commands() { return kCommands; }

}  // namespace weft
