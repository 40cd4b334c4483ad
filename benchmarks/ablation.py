"""What each part of the model contributes, measured on held-out training documents."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import corpora
from benchmarks.corpora import Corpus, header, row
from benchmarks.teacher import remember_vectors
from ssokse.native.arrays import Array
from ssokse.settings import ADDITIONS

# With the search off, a row shows its own change and not the search's answer to it.
FIXED: dict[str, Any] = {"lambda3": 0.25, "steps": 60, "folds": 0}
VALIDATED = ("pairs", "subwords", "familiarity", "shortlist")  # Measured on their own.
VARIANTS: dict[str, dict[str, Any]] = {
    "The default, with its search off": {},
    "No unlabelled documents": {"labelled_only": True},
    **{f"`--without {name}`": {"without": [name]} for name in ADDITIONS if name not in VALIDATED},
    "Frozen encoder (`--encoder-rate 0`)": {"encoder_rate": 0},
    "No reconstruction term (`--alpha 0`)": {"alpha": 0},
    "`--budget 250`": {"budget": 250},
    "`--kernel intersection`": {"kernel": "intersection"},
    "`--kernel rbf`": {"kernel": "rbf"},
    "With the search on": dict.fromkeys(FIXED),
}


TAUGHT: dict[str, dict[str, Any]] = {
    "With a teacher, and the search off": {},
    "No reconstruction term (`--alpha 0`)": {"alpha": 0},
    "No teacher": {"teacher": None},
}


def measured(corpus: Corpus, share: str, labelled_only: bool = False, **settings: Any) -> Array:
    ids = set(corpus.masks[share])
    if labelled_only:
        corpus = replace(corpus, train=[record for record in corpus.train if record["id"] in ids])
    return corpora.measure_ours(corpus, corpora.trained(corpus, ids, **FIXED | settings))[:3]


def with_teacher(data: Path, names: Sequence[str]) -> None:
    """Average precision from each corpus's smallest mask."""
    remember_vectors()
    loaded = [corpora.load(data, name).development() for name in names]
    header("Variant", *names)
    for name, settings in TAUGHT.items():
        settings = {"teacher": "auto"} | settings
        row(name, *(measured(c, min(c.masks, key=float), **settings)[2:] for c in loaded))


def without_teacher(data: Path, names: Sequence[str]) -> None:
    loaded = [corpora.load(data, name).development() for name in names]
    header("Variant", "1% labelled", "10% labelled")
    default = None
    for name, settings in VARIANTS.items():
        means = [
            np.mean([measured(c, share, **settings) for c in loaded], 0)
            for share in ("0.01", "0.1")
        ]
        if default is None:
            row(name, *(default := means))
        else:
            row(name, *map(_signed, np.subtract(means, default)))


def _signed(changes: Array) -> str:
    return " ".join(f"{change:+.4f}".replace("0.", ".", 1) for change in changes)


def main() -> None:
    parser = corpora.arguments(__doc__, corpora.NAMES)
    parser.add_argument("--teacher", action="store_true", help="ablate a taught model")
    given = parser.parse_args()
    (with_teacher if given.teacher else without_teacher)(given.data, given.corpora)


if __name__ == "__main__":
    main()
