"""Keep the best tenth of compressed JSON Lines shards, beside fastText on the same cores."""

import argparse
import io
import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from benchmarks import peers

SHARE = 0.1
SHARDS = 16
COMPRESSIONS = {"zst": ("zstd", 3), "gz": ("gzip", 1)}  # A quick level; reading costs the same.
PEER = [sys.executable, "-c", "from benchmarks.filtering import peer; peer()"]


def fasttext_scorer(model: Path) -> Callable[[list[str]], list[float]]:
    import fasttext

    classifier = fasttext.load_model(str(model)).f

    def score(texts: list[str]) -> list[float]:
        lines = [peers.clean(text) + "\n" for text in texts]
        found = zip(*classifier.multilinePredict(lines, -1, 0.0, "strict"), strict=True)
        return [float(scores[names.index("__label__yes")]) for names, scores in found]

    return score


def peer() -> None:
    """fastText's timed job: a process a core, each copying the lines that pass a threshold."""
    parser = argparse.ArgumentParser()
    for name in "model", "input", "output":
        parser.add_argument(name, type=Path)
    parser.add_argument("threshold", type=float)
    given = parser.parse_args()
    given.output.mkdir()
    shards, cores = sorted(given.input.iterdir()), len(os.sched_getaffinity(0))
    with get_context("fork").Pool(cores) as pool:
        pool.map(partial(_filter, given), [shards[n::cores] for n in range(cores)])


def _filter(given: argparse.Namespace, shards: list[Path]) -> None:
    score = fasttext_scorer(given.model)
    for shard in shards:
        lines = io.BufferedReader(pa.input_stream(shard), 1 << 20)
        with lines, (given.output / shard.stem).open("wb") as kept:
            while batch := list(islice(lines, 2000)):
                pairs = zip(batch, score([orjson.loads(x)["text"] for x in batch]), strict=True)
                kept.writelines(line for line, found in pairs if found >= given.threshold)


def _write_shards(records: list[dict[str, Any]], label: str, count: int, folder: Path) -> None:
    """Each document joins halves of two abstracts that both have the label, or both lack it."""
    from benchmarks.processes import spliced

    groups = [[r for r in records if (label in r["labels"]) == has] for has in (False, True)]
    truth = np.random.default_rng(0).random(count) < len(groups[1]) / len(records)
    sources = [spliced(groups[has], int((truth == has).sum())) for has in (False, True)]
    for number, rows in enumerate(np.array_split(np.arange(count), SHARDS)):
        lines = b"".join(
            orjson.dumps({"id": f"d{row}", "text": next(sources[has])["text"], "on_topic": has})
            + b"\n"
            for row, has in zip(rows, truth[rows].tolist(), strict=True)
        )
        data = pa.Codec(*COMPRESSIONS[folder.name]).compress(lines, asbytes=True)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.jsonl.{folder.name}").write_bytes(data)


def _kept(output: Path) -> Iterator[bool]:
    for shard in output.rglob("*.jsonl"):
        yield from (orjson.loads(line)["on_topic"] for line in shard.read_bytes().splitlines())


def main() -> None:
    # Imported here, so that the peer's timed job does not pay for them.
    import fasttext

    from benchmarks import corpora
    from benchmarks.processes import SSOKSE, in_turn, timed, written

    parser = corpora.arguments(__doc__)
    parser.add_argument("work", type=Path, help="folder for inputs and models: about 4 GB")
    parser.add_argument("--documents", type=int, default=2_000_000)
    parser.add_argument("--compressions", nargs="+", choices=COMPRESSIONS, default=["zst"])
    parser.add_argument("--prepare", action="store_true", help="make the inputs and models only")
    given = parser.parse_args()
    work, count, corpus = given.work, given.documents, corpora.load(given.data, "ohsumed")

    # The label that is nearest to a tenth of the training set, with a tenth of that set labelled.
    rates = corpora.indicator([r["labels"] for r in corpus.train], list(corpus.label_names)).mean(0)
    label = list(corpus.label_names)[np.abs(rates - SHARE).argmin()]
    known = corpus.labels(corpus.masks["0.1"])
    answers = [None if each is None else [x for x in each if x == label] for each in known]
    records = [
        record | {"labels": each} for record, each in zip(corpus.train, answers, strict=True)
    ]
    if not (work / "model" / "current.json").exists():
        timed(
            *SSOKSE,
            "train",
            "--input",
            written(work / "train.jsonl", records),
            "--model",
            work / "model",
        )
    examples = work / "fasttext.txt"
    examples.write_text(
        "".join(
            f"__label__{'yes' if record['labels'] else 'no'} {peers.clean(record['text'])}\n"
            for record in records
            if record["labels"] is not None
        )
    )
    theirs = {"fastText, words": work / "words.bin", "fastText, word pairs": work / "pairs.bin"}
    for longest, model in enumerate(theirs.values(), 1):
        if not model.exists():
            # With fewer than ten threads, fastText 0.9.3 leaves part of its matrix uninitialised.
            settings = {"wordNgrams": longest, "epoch": 25, "lr": 0.5, "thread": 10, "verbose": 0}
            fasttext.train_supervised(str(examples), **settings).save_model(str(model))
    shards = work / str(count)
    outputs = {name: work / f"output-{n}" for n, name in enumerate(["ssokse", *theirs])}
    for ending in given.compressions:
        if not (shards / ending / f"{SHARDS - 1}.jsonl.{ending}").exists():
            _write_shards(corpus.test, label, count, shards / ending)
    if given.prepare:
        return

    for ending in given.compressions:
        source = shards / ending
        title = f"{count:,} documents in .{ending} shards, label {label}"
        corpora.header(title, "Time, peak memory", "Against the first row", "Kept", "On topic")
        flags = "--only", label, "--share", SHARE, "--keep-all-fields"
        paths = "--model", work / "model", "--input", source, "--output", outputs["ssokse"]
        jobs = {"ssokse": [*SSOKSE, "annotate", *paths, *flags]}
        lines = io.BufferedReader(pa.input_stream(source / f"0.jsonl.{ending}"))
        sample = [orjson.loads(line)["text"] for line in islice(lines, 20_000)]
        for name, model in theirs.items():  # Their thresholds are found outside the timing.
            threshold = np.quantile(fasttext_scorer(model)(sample), 1 - SHARE)
            jobs[name] = [*PEER, model, source, outputs[name], threshold]
        costs = in_turn(
            *(partial(timed, *job, fresh=outputs[name], warm=source) for name, job in jobs.items())
        )
        for name, cost in zip(jobs, costs, strict=True):
            kept, ratio = list(_kept(outputs[name])), cost.seconds / costs[0].seconds
            corpora.row(
                name, cost, f"{ratio:.2f}", f"{len(kept) / count:.1%}", f"{np.mean(kept):.1%}"
            )


if __name__ == "__main__":
    main()
