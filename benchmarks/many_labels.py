"""Tens of thousands of labels: whole processes, start-up included, beside Omikuji."""

import json
import string
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path

import numpy as np

from benchmarks import corpora
from benchmarks.corpora import Record, header, row
from benchmarks.processes import PEER, SSOKSE, Cost, in_turn, timed, written
from ssokse.native.arrays import Array

PARTS = ("tib-gnd", "finna", "generated")
LABEL_COUNTS = (25_000, 250_000)
DOCUMENTS_A_LABEL = 2  # So ten times the labels are also ten times the documents to search.
TAGGED = 200_000  # Generated documents, beside which start-up is small.
WORDS, KEYWORDS, FILLER = 90_000, 8, 30  # Of the language, of a label, and in a document.


def beside_omikuji(folder: Path, work: Path) -> None:
    header(folder.name, "Training", "Tagging the test set", "Model", "Precision at 1 and 5")
    train, test = folder / "train.jsonl.gz", folder / "test.jsonl.gz"
    truth, our_tags, their_tags = corpora.read(test), work / "output", work / "output-omikuji"
    ours, theirs = work / folder.name, work / f"{folder.name}-omikuji"
    our_training = _train(train, folder / "label_names.json", ours)
    their_training = timed(*PEER, "train-omikuji", train, theirs, fresh=theirs)
    our_tagging, their_tagging = in_turn(
        lambda: _tag(ours, test, our_tags),
        lambda: timed(*PEER, "omikuji", test, their_tags, "--model", theirs, fresh=their_tags),
    )
    row("ssokse", our_training, our_tagging, _size(ours), _precisions(our_tags, truth))
    row("Omikuji", their_training, their_tagging, _size(theirs), _precisions(their_tags, truth))


def generated(work: Path) -> None:
    titles = "Training", "Tagging 100", f"Tagging {TAGGED:,}", "Each further document"
    header("Generated labels", *titles, "Precision at 1 and 5")
    for count in LABEL_COUNTS:
        subjects, folder, output = Subjects(count), work / f"generated-{count}", work / "output"
        train = written(folder / "train.jsonl", subjects.documents(DOCUMENTS_A_LABEL * count, 1))
        tests, model = list(subjects.documents(TAGGED, 2)), folder / "model"
        training = _train(train, written(folder / "names.json", [subjects.names()]), model)
        few = _tag(model, written(folder / "few.jsonl", tests[:100]), output)
        many = _tag(model, written(folder / "many.jsonl", tests), output)
        each = f"{(many.seconds - few.seconds) / (TAGGED - 100) * 1e6:.0f} µs"
        row(f"{count:,}", training, few, many, each, _precisions(output, tests))


class Subjects:
    """Labels that each have a few keywords, of which the first two are the name."""

    def __init__(self, count: int) -> None:
        syllables = [a + b for a in string.ascii_lowercase for b in "aiou" if a not in "aeiou"]
        random = np.random.default_rng(0)
        self.words = random.permutation(list(map("".join, product(syllables, repeat=3))))[:WORDS]
        self.keywords = _skewed(random, WORDS, (count, KEYWORDS), power=2)

    def names(self) -> dict[str, str]:
        return {f"s{n}": " ".join(self.words[own[:2]]) for n, own in enumerate(self.keywords)}

    def documents(self, count: int, seed: int) -> Iterator[Record]:
        """Each has up to three labels and some keywords of each, the first three as its title."""
        random = np.random.default_rng(seed)
        for number in range(count):
            labels = np.unique(_skewed(random, len(self.keywords), random.integers(1, 4), power=2))
            keywords = self.keywords[labels].ravel()
            shown = random.permutation(keywords)[: len(keywords) // 2]
            words = iter(self.words[np.append(shown, _skewed(random, WORDS, FILLER, power=6))])
            yield {
                "id": f"d{number}",
                "text": " ".join(islice(words, 3)) + "\n" + " ".join(words),
                "labels": [f"s{label}" for label in labels],
            }


def _skewed(
    random: np.random.Generator, end: int, shape: int | tuple[int, int], power: int
) -> Array:
    """Numbers under `end`, by a power law: the higher the power, the commoner the small ones."""
    return (end * random.random(shape) ** power).astype(np.int64)


def _train(source: Path, names: Path, model: Path) -> Cost:
    line = *SSOKSE, "train", "--input", source, "--label-names", names, "--model", model
    return timed(*line, fresh=model, warm=source)


def _tag(model: Path, source: Path, output: Path) -> Cost:
    line = *SSOKSE, "annotate", "--model", model, "--input", source, "--output", output
    return timed(*line, "--top-k", 5, fresh=output, warm=source)


def _precisions(output: Path, truth: list[Record]) -> str:
    """A document that got no label counts as wrong."""
    true = {record["id"]: set(record["labels"]) for record in truth}
    lines = (line for shard in output.rglob("*.jsonl") for line in shard.read_bytes().splitlines())
    hits = [[x["label"] in true[r["id"]] for x in r["labels"]] for r in map(json.loads, lines)]
    return corpora.figures(sum(sum(each[:k]) for each in hits) / k / len(true) for k in (1, 5))


def _size(model: Path) -> str:
    return (
        f"{sum(file.stat().st_size for file in model.rglob('*') if file.is_file()) / 1e6:,.0f} MB"
    )


def main() -> None:
    parser = corpora.arguments(__doc__)
    parser.add_argument("work", type=Path, help="folder for inputs and models: about 2 GB")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    for part in given.parts:
        if part == "generated":
            generated(given.work)
        else:
            beside_omikuji(given.data / part, given.work)


if __name__ == "__main__":
    main()
