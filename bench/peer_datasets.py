"""Reads, tokenizes and packs a file with Hugging Face `datasets` and `tokenizers`, and prints what that took as JSON.

    python bench/peer_datasets.py FILE TOKENIZER_JSON EOS LENGTH CACHE

It takes the quickest way that we know: one batched map, no offsets, and NumPy to join and cut. Nothing is shuffled, and
the imports and the loading of the tokenizer are not timed.
"""

import json
import sys
import time
from itertools import chain

import datasets
import numpy as np
import pyarrow as pa
import tokenizers


def main() -> None:
    file, tokenizer_file, eos, length, cache = sys.argv[1:]
    tokenizer = tokenizers.Tokenizer.from_file(tokenizer_file)
    end = [tokenizer.token_to_id(eos)]
    datasets.disable_progress_bars()
    tokens = 0

    def pack(batch: pa.Table) -> pa.Table:
        nonlocal tokens
        encoded = tokenizer.encode_batch_fast(batch["text"].to_pylist(), add_special_tokens=False)
        ids = np.fromiter(chain.from_iterable(document.ids + end for document in encoded), np.int32)
        tokens += len(ids)
        return pa.table(
            {"ids": pa.FixedSizeListArray.from_arrays(ids[: len(ids) - len(ids) % int(length)], int(length))}
        )

    start = time.perf_counter()
    load = datasets.Dataset.from_parquet if file.endswith(".parquet") else datasets.Dataset.from_json
    data = load(file, cache_dir=cache)
    data.with_format("arrow").map(pack, batched=True, remove_columns=data.column_names, new_fingerprint="packed")
    seconds = time.perf_counter() - start
    version = f"datasets {datasets.__version__}, tokenizers {tokenizers.__version__}"
    print(json.dumps({"seconds": seconds, "tokens": tokens, "version": version}))


if __name__ == "__main__":
    main()
