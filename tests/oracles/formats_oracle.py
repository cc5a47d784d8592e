"""Writes small data files with each format's own library, and records what those libraries read from every column.

It needs pyarrow, array_record and tfrecord.

Usage: python tests/oracles/formats_oracle.py tests/fixtures/formats ../shared/data/formats
"""

import csv
import gzip
import io
import json
import sys
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from array_record.python.array_record_module import ArrayRecordReader, ArrayRecordWriter
from tfrecord import example_pb2
from tfrecord.reader import tfrecord_iterator
from tfrecord.writer import TFRecordWriter

TEXTS = ["warp", 'a "weft", and;\nmore', "", "café 🧵", " \t", "warp", *("x" * size for size in range(1, 33))]
IDS = [[(row * 7919 + i) ** 3 % 50257 for i in range(row % 5)] for row in range(len(TEXTS))]
ROWS = [{"text": text, "ids": ids, "n": 0.5, "meta": {"a": text[::-1]}} for text, ids in zip(TEXTS, IDS, strict=True)]
BOOKKEEPING = {"dataset_info.json", "state.json", "features.json", "transposed.array_record"}

Columns = dict[str, list[Any] | None]  # None for a table's column of another type than text or ids.


def write_tables(folder: Path) -> None:
    holed = [None, *TEXTS[1:]]
    table = pa.table(
        {
            "n": range(len(TEXTS)),
            "text": TEXTS,
            "large": pa.array(holed, pa.large_string()),
            "view": pa.array(holed, pa.string_view()),
            "coded": pa.array(holed).dictionary_encode(),
            "bytes": [b"\xff", *(text.encode() for text in TEXTS[1:])],
            "ids": pa.array(IDS, pa.list_(pa.uint16())),
            "labels": pa.array([[-100], None, [1, None], [1 << 31], *IDS[4:]], pa.large_list(pa.int64())),
            "pairs": pa.array([[row, 20 - row] for row in range(len(TEXTS))], pa.list_(pa.int8(), 2)),
            "meta": [None, *({"n": 1, "in": {"ids": row["ids"], "a": row["text"]}} for row in ROWS[1:])],
            "with.dot": TEXTS,
        }
    )
    pq.write_table(table, folder / "zstd.parquet", compression="zstd", row_group_size=20, write_page_checksum=True)
    with pa.ipc.new_file(folder / "file.arrow", table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as out:
        out.write_table(table, max_chunksize=20)
    with pa.ipc.new_stream(folder / "stream.arrow", table.schema) as out:
        out.write_table(table, max_chunksize=20)


def write_text(folder: Path) -> None:
    lines = [json.dumps(row).encode() + b"\n" for row in ROWS]
    (folder / "a.jsonl.gz").write_bytes(b"".join(gzip.compress(b"".join(p), mtime=0) for p in (lines[:9], lines[9:])))
    (folder / "a.jsonl.zst").write_bytes(b"".join(pa.compress(b"".join(p), "zstd") for p in (lines[:9], lines[9:])))
    (folder / "array.json").write_text(json.dumps(ROWS[:8], indent=1, ensure_ascii=False))
    for name, dialect in (("a.csv", "excel"), ("a.tsv", "excel-tab")):
        with (folder / name).open("w", newline="") as out:
            csv.writer(out, dialect).writerows([("n", "text"), *enumerate(TEXTS)])


def write_examples(folder: Path) -> None:
    examples = [
        {"text": (row["text"].encode(), "byte"), "ids": (row["ids"], "int"), "n": (row["n"], "float")} for row in ROWS
    ]
    writer = TFRecordWriter(str(folder / "text.tfrecord"))
    for example in examples:
        writer.write(example)
    writer.close()
    (folder / "text.tfrecord.gz").write_bytes(gzip.compress((folder / "text.tfrecord").read_bytes(), mtime=0))
    across_blocks = {**examples[0], "text": (b"loom " * 14000, "byte")}
    for name, options, more in (
        ("plain", "uncompressed,group_size:1", [across_blocks, examples[0]]),
        ("brotli", "brotli,group_size:16", []),
        ("snappy", "snappy,group_size:16", []),
        ("zstd", "zstd,group_size:4000", [{"text": (b"a", "byte"), "ids": ([], "int"), "n": (0.5, "float")}] * 4000),
        ("transposed", "transpose", []),
    ):
        writer = ArrayRecordWriter(str(folder / f"{name}.array_record"), options)
        for example in examples + more:
            writer.write(TFRecordWriter.serialize_tf_example(example))
        writer.close()


def table_columns(table: Any) -> Columns:
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    columns: Columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        text = str(kind).removeprefix("large_").removesuffix("_view") in ("string", "binary")
        ids = hasattr(kind, "value_type") and pa.types.is_integer(kind.value_type)
        columns[name] = ["" if cell is None else cell for cell in column.to_pylist()] if text or ids else None
    return columns


def json_columns(rows: list[dict[str, Any]], prefix: str = "") -> Columns:
    columns: Columns = {}
    for name, first in rows[0].items():
        cells: list[Any] = [row[name] for row in rows]
        columns |= json_columns(cells, f"{prefix}{name}.") if isinstance(first, dict) else {prefix + name: cells}
    return columns


def example_columns(records: Iterable[bytes]) -> Columns:
    rows = []
    for record in records:
        row = {}
        for name, feature in sorted(example_pb2.Example.FromString(bytes(record)).features.feature.items()):
            values = list(getattr(feature, feature.WhichOneof("kind")).value)
            row[name] = values[0] if len(values) == 1 and isinstance(values[0], bytes) else values
        rows.append(row)
    return json_columns(rows)


def read(path: Path) -> Columns:
    if path.suffix == ".parquet":
        return table_columns(pq.read_table(path))
    if path.suffix == ".arrow":
        is_file = path.read_bytes().startswith(b"ARROW1")
        return table_columns((pa.ipc.open_file if is_file else pa.ipc.open_stream)(path).read_all())
    if ".tfrecord" in path.name:
        return example_columns(tfrecord_iterator(str(path), compression_type="gzip" if path.suffix == ".gz" else None))
    if ".array_record" in path.name:
        return example_columns(ArrayRecordReader(str(path)).read_all())
    text = io.TextIOWrapper(pa.input_stream(path), encoding="utf-8")  # Turns CRLF into LF, as Weft does.
    if path.suffix in (".csv", ".tsv"):
        return json_columns(list(csv.DictReader(text, dialect="excel" if path.suffix == ".csv" else "excel-tab")))
    return json_columns(json.load(text) if path.suffix == ".json" else [json.loads(line) for line in text])


def as_document(cell: Any) -> bytes | None:
    """None for a bad record."""
    if isinstance(cell, list):
        whole = all(isinstance(item, int) and 0 <= item < 1 << 31 for item in cell)
        return "".join(f"{item} " for item in cell).encode() if whole else None
    if isinstance(cell, bytes):
        return cell if cell.decode(errors="replace").encode() == cell else None
    return cell.encode() if isinstance(cell, str) else None


def digest(cells: list[Any] | None) -> str:
    if cells is None:
        return "refused"
    good = [document for document in map(as_document, cells) if document is not None]
    kept = [document + b"\0" for document in good if document.strip(b" \t\n\v\f\r\x1a")]
    return (
        f"{len(kept)} read, {len(good) - len(kept)} blank, {len(cells) - len(good)} bad, {zlib.crc32(b''.join(kept))}"
    )


def record(folder: Path, into: Path) -> None:
    """One line a column: the file, the column and the digest."""
    paths = [path for path in sorted(folder.rglob("*")) if path.is_file() and "orbax" not in path.parts]
    lines = [
        f"{path.relative_to(folder)}\t{name}\t{digest(cells)}\n"
        for path in paths
        if path.name not in BOOKKEEPING
        for name, cells in read(path).items()
    ]
    into.write_text("".join(lines))


def main() -> None:
    fixtures, shared = map(Path, sys.argv[1:])
    fixtures.mkdir(exist_ok=True)
    write_tables(fixtures)
    write_text(fixtures)
    write_examples(fixtures)
    record(fixtures, fixtures.with_name("formats.tsv"))
    record(shared, fixtures.with_name("formats_shared.tsv"))


if __name__ == "__main__":
    main()
