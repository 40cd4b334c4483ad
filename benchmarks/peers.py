"""The peers, written as a careful user would. As a command, it is one timed job of a peer."""

import argparse
import gzip
import io
import os
import pickle
import re
import string
import tempfile
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import chain, islice, pairwise
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import orjson

words = re.compile(r"\w\w+").findall
_CLEAN = bytes.maketrans(
    (string.ascii_uppercase + string.punctuation + "\n\r\t").encode(),
    (string.ascii_lowercase + " " * (len(string.punctuation) + 3)).encode(),
)


@cache
def _stems() -> dict[str, str]:
    """Word to stem, remembered; a stopword's stem is empty."""
    import Stemmer
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    stem = Stemmer.Stemmer("porter").stemWord

    class Stems(dict[str, str]):
        def __missing__(self, word: str) -> str:
            return self.setdefault(word, stem(word))

    return Stems.fromkeys(ENGLISH_STOP_WORDS, "")


def porter_terms(text: str) -> list[str]:
    return list(filter(None, map(_stems().__getitem__, words(text.lower()))))


def clean(text: str) -> str:
    return text.encode().translate(_CLEAN).decode()


def tfidf(**options: Any) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    options = {"analyzer": porter_terms} | options
    return TfidfVectorizer(sublinear_tf=True, min_df=2, dtype=np.float32, **options)


def lsa() -> Any:
    from sklearn.decomposition import TruncatedSVD
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import Normalizer

    return make_pipeline(TruncatedSVD(200, random_state=0), Normalizer())


def logistic(features: Any, truth: Any, **options: Any) -> tuple[Any, Any]:
    """One-vs-rest logistic regression, as one matrix of weights and one of biases."""
    from sklearn.linear_model import LogisticRegression

    solver = "lbfgs" if isinstance(features, np.ndarray) else "liblinear"
    fits = [
        LogisticRegression(solver=solver, max_iter=300, **options).fit(features, y) for y in truth.T
    ]
    weights = np.column_stack([fit.coef_[0] for fit in fits]).astype(np.float32)
    return weights, np.concatenate([fit.intercept_ for fit in fits])


def probabilities(features: Any, weights: Any, biases: Any) -> Any:
    return 1 / (1 + np.exp(-(features @ weights + biases)))


def train_fasttext(
    texts: Sequence[str],
    lists: Sequence[Sequence[str]],
    folder: Path,
    epochs: int,
    longest: int = 1,
) -> Any:
    import fasttext

    lines = (
        " ".join([*(f"__label__{x}" for x in labels), clean(text)])
        for text, labels in zip(texts, lists, strict=True)
    )
    (folder / "fasttext.txt").write_text("\n".join(lines) + "\n")
    # With fewer than ten threads, fastText 0.9.3 leaves part of its matrix uninitialised.
    settings = {"epoch": epochs, "wordNgrams": longest, "lr": 0.5, "thread": 10, "verbose": 0}
    return fasttext.train_supervised(str(folder / "fasttext.txt"), loss="ova", **settings)


def _records(path: Path, start: int = 0, end: int = 1 << 62) -> Iterator[dict[str, Any]]:
    with path.open("rb", buffering=1 << 20) as file:
        if start:
            file.seek(start - 1)
            start += len(file.readline()) - 1
        for line in file:
            if start >= end:
                return
            start += len(line)
            yield orjson.loads(line)


def _unpacked(shard: Path) -> Iterator[dict[str, Any]]:
    """With the same decompressors as ours."""
    from compression import zstd
    from isal import igzip

    opened = igzip.open if shard.suffix == ".gz" else zstd.open
    with io.BufferedReader(opened(shard), 1 << 20) as lines:
        yield from map(orjson.loads, lines)


def _annotate(peer: str, model: Path, path: Path, output: Path, parts: int, part: int) -> None:
    if peer == "fasttext":
        import fasttext

        classifier = fasttext.load_model(str(model)).f

        def tag(texts: list[str]) -> list[Any]:
            lines = [clean(text) + "\n" for text in texts]
            found = zip(*classifier.multilinePredict(lines, -1, 0.3, "strict"), strict=True)
            return [
                [{"label": x[9:], "score": p} for x, p in zip(names, scores.tolist(), strict=True)]
                for names, scores in found
            ]
    else:
        vectoriser, weights, biases, labels = pickle.loads(model.read_bytes())

        def tag(texts: list[str]) -> list[Any]:
            scores = probabilities(vectoriser.transform(texts), weights, biases)
            given: list[Any] = [[] for _ in texts]
            passed = scores > 0.3
            for (row, label), score in zip(
                np.argwhere(passed).tolist(), scores[passed].tolist(), strict=True
            ):
                given[row].append({"label": labels[label], "score": score})
            return given

    if path.is_dir():
        records = chain.from_iterable(map(_unpacked, sorted(path.iterdir())[part::parts]))
    else:
        size = path.stat().st_size
        records = _records(path, size * part // parts, size * (part + 1) // parts)
    with (output / f"{part}.jsonl").open("wb") as file:
        while batch := list(islice(records, 2000)):
            pairs = zip(batch, tag([record["text"] for record in batch]), strict=True)
            file.write(
                b"".join(
                    [orjson.dumps({"id": r["id"], "labels": given}) + b"\n" for r, given in pairs]
                )
            )


def _train_lsa(path: Path, output: Path) -> None:
    from sklearn.preprocessing import MultiLabelBinarizer

    labelled = {}

    def texts() -> Iterator[str]:
        for row, record in enumerate(_records(path)):
            if record.get("labels") is not None:
                labelled[row] = record["labels"]
            yield record["text"]

    vectoriser, axes, labels = tfidf(), lsa(), MultiLabelBinarizer()
    features = axes.fit_transform(vectoriser.fit_transform(texts()))
    fitted = logistic(features[list(labelled)], labels.fit_transform(labelled.values()), C=20)
    output.write_bytes(pickle.dumps((vectoriser, axes, fitted, labels.classes_.tolist())))


def _minilm(path: Path, output: Path) -> None:
    """In 8 bits on every core. The head's weights do not change its speed, so they are zeros."""
    from ssokse.teacher.teacher import open_teacher

    records, teacher = list(_records(path)), open_teacher("auto", "english")
    vectors = teacher.embed([record["text"] for record in records])
    scores = probabilities(vectors, np.zeros((teacher.width, 25), np.float32), 0)
    output.mkdir()
    pairs = zip(records, scores.argmax(1).tolist(), strict=True)
    lines = (orjson.dumps({"id": record["id"], "labels": [best]}) for record, best in pairs)
    (output / "0.jsonl").write_bytes(b"\n".join(lines))


def _train_omikuji(path: Path, output: Path) -> None:
    import omikuji

    records, vectoriser = (
        list(map(orjson.loads, gzip.decompress(path.read_bytes()).splitlines())),
        tfidf(),
    )
    rows = vectoriser.fit_transform(record["text"] for record in records)
    labels = sorted({label for record in records for label in record["labels"]})
    number = {label: str(n) for n, label in enumerate(labels)}
    with tempfile.NamedTemporaryFile("w") as file:
        print(*rows.shape, len(labels), file=file)
        for record, features in zip(records, _features(rows), strict=True):
            given = ",".join(number[label] for label in record["labels"])
            print(given, *(f"{term}:{value:.5f}" for term, value in features), file=file)
        file.flush()
        omikuji.Model.train_on_data(file.name).save(str(output / "trees"))
    (output / "terms").write_bytes(pickle.dumps((vectoriser, labels)))


def _omikuji(model: Path, path: Path, output: Path, parts: int, part: int) -> None:
    import omikuji

    trees = omikuji.Model.load(str(model / "trees"))
    trees.densify_weights(0.05)
    vectoriser, labels = pickle.loads((model / "terms").read_bytes())
    records = list(map(orjson.loads, gzip.decompress(path.read_bytes()).splitlines()[part::parts]))
    rows = vectoriser.transform(record["text"] for record in records)
    with (output / f"{part}.jsonl").open("wb") as file:
        for record, features in zip(records, _features(rows), strict=True):
            given = [{"label": labels[n], "score": p} for n, p in trees.predict(features, top_k=5)]
            file.write(orjson.dumps({"id": record["id"], "labels": given}) + b"\n")


def _features(rows: Any) -> Iterator[list[tuple[int, float]]]:
    rows.sort_indices()
    for start, end in pairwise(rows.indptr):
        yield list(
            zip(rows.indices[start:end].tolist(), rows.data[start:end].tolist(), strict=True)
        )


def main() -> None:
    whole_jobs = {"train-lsa": _train_lsa, "train-omikuji": _train_omikuji, "minilm": _minilm}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["fasttext", "sklearn", "omikuji", *whole_jobs])
    for name in "input", "output", "--model":
        parser.add_argument(name, type=Path)
    given = parser.parse_args()
    if given.job in whole_jobs:
        return whole_jobs[given.job](given.input, given.output)
    given.output.mkdir()
    cores = len(os.sched_getaffinity(0))
    job = _omikuji if given.job == "omikuji" else partial(_annotate, given.job)
    with get_context("fork").Pool(cores) as pool:
        pool.map(
            partial(job, given.model, given.input, given.output, cores),
            range(cores),
        )
