"""Every feature through every interface, on inputs that the defaults were not tuned to."""

import gzip
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq

from benchmarks import corpora
from benchmarks.corpora import Record, header, row
from benchmarks.processes import SSOKSE, Cost, spliced, timed, written

if TYPE_CHECKING:
    from benchmarks.speed import Bench

_CYRILLIC = str.maketrans("abcdefghijklmnopqrstuvwxyz", "абцдефгхийклмнопярстувшжыз")
_ANNOTATOR = """
import sys, pyarrow.parquet as pq, ssokse
ssokse.Annotator.load(sys.argv[1]).predict(pq.read_table(sys.argv[2])["text"].to_pylist())
"""
_PIPELINE = """
import sys, apache_beam as beam, pyarrow.parquet as pq, beam_pipeline
model, path, form = sys.argv[1:]
with beam.Pipeline("FnApiRunner") as p:
    read = p | beam.Create([path]) | beam.FlatMap(lambda f: pq.ParquetFile(f).iter_batches(4096))
    if form == "dicts":
        read |= "Rows" >> beam.FlatMap(lambda batch: batch.to_pylist())
    read | beam_pipeline.Annotate(model)
"""


def cyrillic(text: str) -> str:
    return text.lower().translate(_CYRILLIC)


def unspaced(text: str) -> str:
    """Two Han characters for each word, with no spaces and a comma now and then."""
    sums = (sum(word.encode()) * len(word) for word in text.split())
    return "".join(
        chr(0x4E00 + n % 2500) + chr(0x4E00 + n % 997) + "，" * (n % 7 == 0) for n in sums
    )


def run(bench: "Bench") -> None:
    count, work, default = (
        bench.documents // 10,
        bench.work / f"wide-{bench.documents}",
        bench.default,
    )
    plain, sources = bench.corpus(count), bench.ohsumed.train + bench.ohsumed.test
    header(f"{count:,} documents unless stated", "Time, peak memory")
    row("JSON Lines", bench.ours(default, plain, runs=3))

    def changed(name: str, change: Callable[[str], str], records: Iterable[Record]) -> Path:
        return written(work / f"{name}.jsonl", (r | {"text": change(r["text"])} for r in records))

    copies = _copies(plain, work)
    for name, path in copies.items():
        row(name, bench.ours(default, path))
    for flags in (
        "--all-scores",
        "--embeddings",
        "--explain",
        "--keep-field text",
        "--output-format parquet",
        "--output-format csv",
    ):
        row(f"`{flags}`", bench.ours(default, plain, *flags.split()))
    for kernel in "intersection", "rbf":
        model = bench.model(kernel, "--kernel", kernel, "--lambda3", 0.25, "--steps", 100)
        row(f"`--kernel {kernel}`", bench.ours(model, plain))

    cooking = bench.data / "cooking" / "train.jsonl.gz"
    many = bench.model("cooking", "--input", cooking, "--lambda3", 0.25, "--steps", 100)
    lines = written(work / "lines.jsonl", spliced(corpora.read(cooking), count))
    row("One-line documents", bench.ours(default, lines))
    row("One-line documents, 735 labels", bench.ours(many, lines))
    row("735 labels", bench.ours(many, plain))
    books = (
        {"text": " ".join(r["text"] for r in sources[n : n + 1000])} for n in range(count // 1000)
    )
    row(
        f"{count // 1000} books of 1.3 MB",
        bench.ours(default, written(work / "books.jsonl", books)),
    )
    numbers = iter(np.random.default_rng(0).integers(2**62, size=(count, 20)))
    endless = changed(
        "endless",
        lambda t: " ".join([t, *map("{:x}".format, next(numbers))]),
        spliced(sources, count),
    )
    row("20 new tokens in each document", bench.ours(default, endless))
    for name, change in ("Cyrillic letters", cyrillic), ("Han characters, unspaced", unspaced):
        stem = change.__name__
        labelled = changed(f"{stem}-train", change, bench.labelled[:3000])
        model = bench.model(
            stem, "--input", labelled, "--language", "none", "--lambda3", 0.25, "--steps", 50
        )
        rewritten = [record | {"text": change(record["text"])} for record in sources]
        row(name, bench.ours(model, written(work / f"{stem}.jsonl", spliced(rewritten, count))))

    def program(code: str, *arguments: str) -> Cost:
        return timed(sys.executable, "-c", code, default, copies["Parquet"], *arguments)

    row("`Annotator.predict`, from Parquet", program(_ANNOTATOR))
    for form in "Arrow batches", "dicts":
        row(f"`Annotate` on {form}, one process", program(_PIPELINE, form))
    sheet = "--input", plain, "--count", 200, "--output", bench.output / "sheet.csv"
    row(
        "`select --count 200`",
        timed(*SSOKSE, "select", "--model", default, *sheet, fresh=bench.output, warm=plain),
    )
    row("`inspect --input`", timed(*SSOKSE, "inspect", "--input", plain))
    bench.ours(default, plain)
    nightly = "--model", default, "--input", plain, "--output", bench.output, "--incremental"
    row("`--incremental`, nothing new", timed(*SSOKSE, "annotate", *nightly))


def _copies(plain: Path, work: Path) -> dict[str, Path]:
    """The same documents in the other formats."""
    names = {"Parquet": "a.parquet", "CSV": "a.csv", "gzip": "a.jsonl.gz", "zstd": "a.jsonl.zst"}
    paths = {kind: work / name for kind, name in names.items()} | {
        "A tenth, as text files": work / "texts"
    }
    if not (work / "texts").exists():
        work.mkdir(exist_ok=True)
        table, data = pa.json.read_json(plain), plain.read_bytes()
        pq.write_table(table, paths["Parquet"], row_group_size=20_000)
        pa.csv.write_csv(table, paths["CSV"])
        paths["gzip"].write_bytes(gzip.compress(data, 3))
        paths["zstd"].write_bytes(pa.compress(data, "zstd", asbytes=True))
        (work / "texts").mkdir()
        for record in table[: len(table) // 10].to_pylist():
            (work / "texts" / f"{record['id']}.txt").write_text(record["text"])
    return paths
