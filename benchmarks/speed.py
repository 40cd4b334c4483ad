"""Whole processes, start-up included, beside the peers on the same cores."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

from benchmarks import corpora, peers, wide
from benchmarks.corpora import Corpus, header, row
from benchmarks.processes import PEER, SSOKSE, Cost, spliced, timed, written
from ssokse import Annotator

PARTS = ("annotate", "teacher", "start", "wide", "train", "finna")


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

    def annotate(self) -> None:
        texts, lists = ([record[key] for record in self.labelled] for key in ("text", "labels"))
        peers.train_fasttext(texts, lists, self.work, 25).save_model(str(self.work / "fasttext"))
        labels, vectoriser = sorted(set(chain(*lists))), peers.tfidf()
        fitted = peers.logistic(
            vectoriser.fit_transform(texts), corpora.indicator(lists, labels), C=20
        )
        (self.work / "sklearn").write_bytes(pickle.dumps((vectoriser, *fitted, labels)))

        large, parts = self.corpus(self.documents), self.work / f"parts-{self.documents}"
        if not parts.exists():
            parts.mkdir()
            subprocess.run(
                ["split", "-nl/100", "--additional-suffix=.jsonl", large, f"{parts}/"], check=True
            )
            subprocess.run(["sync"], check=True)
        intersection = self.model("intersection", "--kernel", "intersection", "--budget", 2500)
        header(
            f"Annotating {self.documents:,} documents", "Time, peak memory", "Against the first row"
        )
        ours = self.ours(self.default, large, runs=3)

        def compare(name: str, cost: Cost) -> None:
            row(name, cost, f"{cost.seconds / ours.seconds:.2f}")

        compare("ssokse", ours)
        for name, peer, runs in ("fastText", "fasttext", 3), ("scikit-learn", "sklearn", 1):
            job = *PEER, peer, large, self.output, "--model", self.work / peer
            compare(name, timed(*job, fresh=self.output, warm=large, runs=runs))
        compare("ssokse, intersection kernel, budget 2,500", self.ours(intersection, large))
        compare("ssokse, one core", self.ours(self.default, large, cores=1, runs=3))
        compare("ssokse, 100 files", self.ours(self.default, parts, runs=3))
        compare("ssokse, 100 files, one core", self.ours(self.default, parts, cores=1, runs=3))
        compare(
            "ssokse, a tenth of the documents",
            self.ours(self.default, self.corpus(self.documents // 10)),
        )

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
                plain, taught = (self.ours(model, source, runs=3) for model in models)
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
        row(
            "`import tensorflow_transform`",
            timed(sys.executable, "-c", "import tensorflow_transform", runs=3),
        )
        for share in self.ohsumed.shares:
            cost = self._train(self._masked(self.ohsumed, share), *self.names)
            row(f"`train`, Ohsumed, {share} mask", cost)

    def wide(self) -> None:
        wide.run(self)

    def train(self) -> None:
        header("Training with 10,000 labelled", "Time, peak memory", "Micro AUC, macro AUC, AP")
        tests = [record["text"] for record in self.ohsumed.test]
        for count in self.documents // 30, self.documents // 3:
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

    def finna(self) -> None:
        header("Finna", "Training", "Tagging the test set", "Model", "Precision at 1 and 5")
        folder, theirs = self.data / "finna", self.work / "omikuji"
        train, test = folder / "train.jsonl.gz", folder / "test.jsonl.gz"
        truth = {record["id"]: set(record["labels"]) for record in corpora.read(test)}

        def report(name: str, training: Cost, tagging: Cost, model: Path) -> None:
            shards = self.output.rglob("*.jsonl")
            records = [
                json.loads(line) for shard in shards for line in shard.read_bytes().splitlines()
            ]
            hits = [
                sum(x["label"] in truth[r["id"]] for r in records for x in r["labels"][:k]) / k
                for k in (1, 5)
            ]
            size = sum(file.stat().st_size for file in model.rglob("*") if file.is_file())
            row(
                name,
                training,
                tagging,
                f"{size / 1e6:,.0f} MB",
                corpora.figures(n / len(truth) for n in hits),
            )

        ours = self.work / "finna"
        training = timed(
            *SSOKSE,
            "train",
            "--input",
            train,
            "--model",
            ours,
            "--label-names",
            folder / "label_names.json",
            fresh=ours,
        )
        report("ssokse", training, self.ours(ours, test, "--top-k", 5), ours)
        training = timed(*PEER, "train-omikuji", train, theirs, fresh=theirs)
        tagging = timed(*PEER, "omikuji", test, self.output, "--model", theirs, fresh=self.output)
        report("Omikuji", training, tagging, theirs)

    def _masked(self, corpus: Corpus, mask: str) -> Path:
        pairs = zip(corpus.train, corpus.labels(corpus.masks[mask]), strict=True)
        records = (record | {"labels": labels} for record, labels in pairs)
        return written(self.work / f"{corpus.name}-mask-{mask}.jsonl", records)

    def _train(self, source: Path, *flags: Any) -> Cost:
        line = *SSOKSE, "train", "--input", source, "--model", self.output, *flags
        return timed(*line, fresh=self.output, warm=source)


def main() -> None:
    parser = corpora.arguments(__doc__)
    parser.add_argument("work", type=Path, help="folder for inputs and models: about 15 GB")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--documents", type=int, default=3_000_000)
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    bench = Bench(given.data, given.work, given.documents)
    for part in given.parts:
        getattr(bench, part)()


if __name__ == "__main__":
    main()
