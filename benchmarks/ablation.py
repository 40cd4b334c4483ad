"""What each part of the model contributes, measured on held-out training documents."""

from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks import corpora
from benchmarks.corpora import Corpus, header, row
from ssokse.native.arrays import Array
from ssokse.settings import ADDITIONS

# With the search off, a row shows its own change and not the search's answer to it.
FIXED: dict[str, Any] = {"lambda3": 0.25, "steps": 60, "folds": 0}
VARIANTS: dict[str, dict[str, Any]] = {
    "The default, with its search off": {},
    "No unlabelled documents": {"labelled_only": True},
    **{f"`--without {name}`": {"without": [name]} for name in ADDITIONS},
    "Frozen encoder (`--encoder-rate 0`)": {"encoder_rate": 0},
    "No reconstruction term (`--alpha 0`)": {"alpha": 0},
    "`--budget 250`": {"budget": 250},
    "`--kernel intersection`": {"kernel": "intersection"},
    "`--kernel rbf`": {"kernel": "rbf"},
    "With the search on": dict.fromkeys(FIXED),
}


def measured(corpus: Corpus, share: str, labelled_only: bool = False, **settings: Any) -> Array:
    ids = set(corpus.masks[share])
    if labelled_only:
        corpus = replace(corpus, train=[record for record in corpus.train if record["id"] in ids])
    return corpora.measure_ours(corpus, corpora.trained(corpus, ids, **FIXED | settings))[:3]


def main() -> None:
    given = corpora.arguments(__doc__, corpora.NAMES).parse_args()
    loaded = [corpora.load(given.data, name).development() for name in given.corpora]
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
            row(
                name,
                *(
                    " ".join(f"{x:+.4f}".replace("0.", ".", 1) for x in change)
                    for change in np.subtract(means, default)
                ),
            )


if __name__ == "__main__":
    main()
