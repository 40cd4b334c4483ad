"""Whole processes, start-up included, beside the peers on the same cores."""

import math
import os
import pickle
import shutil
import sys
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from compression import zstd
from isal import igzip

from benchmarks import corpora, peers, wide
from benchmarks.corpora import Corpus, Record, header, row
from benchmarks.processes import PEER, SSOKSE, Cost, in_turn, spliced, timed, written
from ssokse import Annotator

PARTS = ("annotate", "compressed", "pairs", "teacher", "start", "wide", "train")
SHARDS = 16


class Bench:
    def __init__(self, data: Path, work: Path, documents: int) -> None:
        self.data, self.work, self.documents = data, work, documents
        self.ohsumed, self.output = corpora.load(data, "ohsumed"), work / "output"
        self.names = "--label-names", data / "ohsumed" / "label_names.json"
        # Ohsumed's 23 labels, and two of Reuters' to make 25.
        news = (
            r
            for r in corpora.load(data, "reuters21578").train
            if r["labels"] in (["earn"], ["acq"])
        )
        self.labelled = self.ohsumed.train + [r | {"id": "r" + r["id"]} for r in islice(news, 1000)]

    def corpus(self, count: int) -> Path:
        return written(
            self.work / f"{count}.jsonl", spliced(self.ohsumed.train + self.ohsumed.test, count)
        )

    def model(self, name: str, *flags: Any) -> Path:
        """Trained with `flags`; by default, on the 25 labels."""
        if "--input" not in flags:
            names = {"earn": "earn", "acq": "acq", **(self.ohsumed.label_names or {})}
            flags += "--input", written(self.work / "labelled.jsonl", self.labelled)
            flags += "--label-names", written(self.work / "names.json", [names])
        if not (self.work / name / "current.json").exists():
            timed(*SSOKSE, "train", "--model", self.work / name, *flags)
        return self.work / name

    @cached_property
    def default(self) -> Path:
        model = self.model("default")
        self.ours(model, self.corpus(100))  # The first run after an install compiles.
        return model

    def ours(self, model: Path, source: Path, *flags: Any, **how: Any) -> Cost:
        paths = "--model", model, "--input", source, "--output", self.output
        return timed(*SSOKSE, "annotate", *paths, *flags, fresh=self.output, warm=source, **how)

    def theirs(self, peer: str, model: Path, source: Path) -> Cost:
        job = *PEER, peer, source, self.output, "--model", model
        return timed(*job, fresh=self.output, warm=source)

    def fasttext(self, name: str, records: list[Record], longest: int = 1) -> Path:
        if not (model := self.work / name).exists():
            texts, lists = ([record[key] for record in records] for key in ("text", "labels"))
            peers.train_fasttext(texts, lists, self.work, 25, longest).save_model(str(model))
        return model

    def sklearn(self) -> Path:
        if not (model := self.work / "sklearn").exists():
            texts, lists = ([each[key] for each in self.labelled] for key in ("text", "labels"))
            labels, vectoriser = sorted(set(chain(*lists))), peers.tfidf()
            rows, truth = vectoriser.fit_transform(texts), corpora.indicator(lists, labels)
            fitted = peers.logistic(rows, truth, C=20)
            model.write_bytes(pickle.dumps((vectoriser, *fitted, labels)))
        return model

    def shards(self, ending: str) -> Path:
        """The large corpus as compressed files."""
        folder = self.work / f"{ending}-{self.documents}"
        compress = {"gz": igzip.compress, "zst": zstd.compress}[ending]
        if not (folder / f"{SHARDS - 1}.jsonl.{ending}").exists():
            folder.mkdir(exist_ok=True)
            with self.corpus(self.documents).open("rb") as lines:
                for number in range(SHARDS):
                    data = b"".join(islice(lines, math.ceil(self.documents / SHARDS)))
                    (folder / f"{number}.jsonl.{ending}").write_bytes(compress(data))
        return folder

    def annotate(self) -> None:
        large, words = self.corpus(self.documents), self.fasttext("fasttext", self.labelled)
        tenth = self.corpus(self.documents // 10)
        jobs = {
            "ssokse": partial(self.ours, self.default, large),
            "fastText": partial(self.theirs, "fasttext", words, large),
            "scikit-learn": partial(self.theirs, "sklearn", self.sklearn(), large),
            "ssokse, one core": partial(self.ours, self.default, large, cores=1),
            "ssokse, a tenth of the documents": partial(self.ours, self.default, tenth),
        }
        _compare(f"Annotating {self.documents:,} documents", jobs)

    def compressed(self) -> None:
        for ending in "gz", "zst":
            shards, words = self.shards(ending), self.fasttext("fasttext", self.labelled)
            jobs = {
                "ssokse": partial(self.ours, self.default, shards),
                "fastText": partial(self.theirs, "fasttext", words, shards),
            }
            _compare(f"The same in {SHARDS} .{ending} files", jobs)

    def pairs(self) -> None:
        """One-line documents, whose model keeps word pairs."""
        path = self.data / "goemotions" / "train.jsonl.gz"
        model, records = self.model("goemotions", "--input", path), corpora.read(path)
        source = written(
            self.work / f"comments-{self.documents}.jsonl", spliced(records, self.documents)
        )
        jobs = {"ssokse": partial(self.ours, model, source)}
        for longest, name in enumerate(("words", "word pairs"), 1):
            theirs = self.fasttext(f"fasttext-comments-{longest}", records, longest)
            jobs[f"fastText, {name}"] = partial(self.theirs, "fasttext", theirs, source)
        _compare(f"Annotating {self.documents:,} comments", jobs)

    def teacher(self) -> None:
        """Training from few labels, and annotating with the models that it gives."""
        os.environ["XDG_CACHE_HOME"] = str(cache := self.work / "cache")
        header("With a teacher", "Untaught", "Taught", "Ratio")
        banking = corpora.load(self.data, "banking77")
        for corpus, mask in (self.ohsumed, "0.01"), (banking, "385"):
            names = "--label-names", self.data / corpus.name / "label_names.json"
            flags = "--input", self._masked(corpus, mask), *names
            models = [self.work / f"{corpus.name}-{kind}" for kind in ("untaught", "taught")]
            shutil.rmtree(cache, ignore_errors=True)
            costs = [
                timed(*SSOKSE, "train", "--model", model, *flags, *more, fresh=model)
                for model, more in zip(models, ([], ["--teacher", "auto"]), strict=True)
            ]
            row(f"`train`, {corpus.name}, no word cached", *costs, "")
            for count in self.documents, 100:
                path = self.work / f"{corpus.name}-{count}.jsonl"
                source = written(path, spliced(corpus.train + corpus.test, count))
                plain, taught = in_turn(*(partial(self.ours, model, source) for model in models))
                ratio = f"{taught.seconds / plain.seconds:.2f}"
                row(f"`annotate`, {count:,} of {corpus.name}", plain, taught, ratio)
        few = self.corpus(3000)
        cost = timed(*PEER, "minilm", few, self.output, fresh=self.output)
        row("MiniLM + LR, 3,000 of ohsumed", "", cost, "")

    def start(self) -> None:
        header("Small jobs", "Time, peak memory")
        row("`ssokse --help`", timed(*SSOKSE, "--help", runs=3))
        row("`import apache_beam`", timed(sys.executable, "-c", "import apache_beam", runs=3))
        row("`annotate`, 100 documents", self.ours(self.default, self.corpus(100), runs=3))
        thousand, more = self.ohsumed.train[:1000], self.ohsumed.train[1000:1050]
        few = (each | {"labels": None} if n >= 200 else each for n, each in enumerate(thousand))
        source = written(self.work / "thousand.jsonl", few)
        importing, training = in_turn(
            partial(timed, sys.executable, "-c", "import tensorflow"),
            partial(self._train, source, *self.names),
        )
        row("`import tensorflow`", importing)
        row("`train`, 1,000 documents, 200 labelled", training)
        line = "update", "--model", self.output, "--input", written(self.work / "more.jsonl", more)
        row("`update` of that with 50 labelled", timed(*SSOKSE, *line))
        for share in self.ohsumed.shares:
            cost = self._train(self._masked(self.ohsumed, share), *self.names)
            row(f"`train`, Ohsumed, {share} mask", cost)

    def wide(self) -> None:
        wide.run(self)

    def train(self) -> None:
        header("Training with 10,000 labelled", "Time, peak memory", "Micro AUC, macro AUC, AP")
        tests = [record["text"] for record in self.ohsumed.test]
        for count in self.documents // 3 * 5, self.documents // 3:
            records = chain(
                self.ohsumed.train[:10_000], spliced(self.ohsumed.train, count - 10_000)
            )
            source = written(self.work / f"train-{count}.jsonl", records)
            cost = self._train(source, *self.names)
            row(
                f"ssokse, {count:,} documents",
                cost,
                corpora.measure_ours(self.ohsumed, Annotator.load(self.output))[:3],
            )
        cost = timed(*PEER, "train-lsa", source, self.work / "lsa", warm=source)
        vectoriser, axes, fitted, labels = pickle.loads((self.work / "lsa").read_bytes())
        scores = peers.probabilities(axes.transform(vectoriser.transform(tests)), *fitted)
        row(
            f"TF-IDF + LSA + LR, {count:,} documents",
            cost,
            corpora.measure(self.ohsumed, labels, scores)[:3],
        )

    def _masked(self, corpus: Corpus, mask: str) -> Path:
        pairs = zip(corpus.train, corpus.labels(corpus.masks[mask]), strict=True)
        records = (record | {"labels": labels} for record, labels in pairs)
        return written(self.work / f"{corpus.name}-mask-{mask}.jsonl", records)

    def _train(self, source: Path, *flags: Any) -> Cost:
        line = *SSOKSE, "train", "--input", source, "--model", self.output, *flags
        return timed(*line, fresh=self.output, warm=source)


def _compare(title: str, jobs: Mapping[str, Callable[[], Cost]]) -> None:
    header(title, "Time, peak memory", "Against the first row")
    costs = in_turn(*jobs.values())
    for name, cost in zip(jobs, costs, strict=True):
        row(name, cost, f"{cost.seconds / costs[0].seconds:.2f}")


def main() -> None:
    parser = corpora.arguments(__doc__)
    parser.add_argument("work", type=Path, help="folder for inputs and models: about 20 GB")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--documents", type=int, default=3_000_000)
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    bench = Bench(given.data, given.work, given.documents)
    for part in given.parts:
        getattr(bench, part)()


if __name__ == "__main__":
    main()
