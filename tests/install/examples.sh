#!/usr/bin/env bash
# Usage: with-env examples.sh [GIT_URL TAG]
# Builds examples/ outside the tree and runs them: against build/, installed and then moved, or else with FetchContent.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'status=$?; ((status == 0)) || tail -n 30 "$work/log" >&2; rm -rf "$work"' EXIT
cd "$work"

# Usage: expect STATUS TEXT COMMAND...
expect() {
  local status=0
  "${@:3}" >log 2>&1 || status=$?
  if [[ $status != "$1" ]] || ! grep -qF -- "$2" log; then
    echo "${*:3}: expected status $1 and '$2', and got status $status" >&2
    exit 1
  fi
}

if (($#)); then
  cp -r "$root/examples" .
  cmake -G Ninja -S examples -B build -DWEFT_GIT="$1" -DWEFT_GIT_TAG="$2" >log 2>&1
else
  cmake --install "$root/build" --prefix first >log
  mv first "moved here"
  if grep -rlF "$root/.conda" "moved here"/{bin,lib} >log; then exit 1; fi
  expect 0 weft bash -c 'source "moved here/share/bash-completion/completions/weft" && complete -p weft'
  CMAKE_PREFIX_PATH="$work/moved here" cmake -G Ninja -S "moved here/share/weft/examples" -B build >log 2>&1
fi
cmake --build build >log

for example in architecture objective; do (($(wc -l <"$root/examples/$example.cc") < 80)); done
cat >my.yml <<END
{base_emb_dim: 32, base_num_query_heads: 2, base_num_kv_heads: 1, head_dim: 16, base_mlp_dim: 64, vocab_size: 300,
 base_num_decoder_layers: 2, max_target_length: 32, per_device_batch_size: 4, learning_rate: 0.02, steps: 60,
 dtype: float32, train_files: text.txt}
END
for i in {1..200}; do echo "It was the best of times, and nobody came."; done >text.txt

expect 0 "Finished 60 steps" build/architecture train my.yml decoder_block=dynamic_tanh run_name=a
expect 0 "It was the best of times, and nobody came." build/architecture decode out/a prompt="It was"
expect 0 "attention_tanh/scale" build/architecture models out/a
expect 1 dynamic_tanh build/objective decode out/a

expect 0 "focal/doubt" build/objective train my.yml objective=focal run_name=b
expect 0 "It was the best of times, and nobody came." build/architecture decode out/b prompt="It was"
expect 2 'objective was "focal"' build/objective train my.yml run_name=b
expect 2 "objective=focal needs the program that registers it" build/architecture train my.yml objective=focal run_name=c

expect 0 "in 2 processes" mpirun --allow-run-as-root --oversubscribe --mca pml ob1 -n 2 build/objective train my.yml steps=2

expect 0 "2 plus 3 is 5." build/embed
echo "The examples work."
