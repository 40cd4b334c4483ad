"""A filter from positive examples alone, against one with 1,000 pool documents as negatives."""

from collections import Counter
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks import corpora
from benchmarks.corpora import Corpus, header, row
from ssokse import Annotator

EXAMPLES, NEGATIVES = 300, 1000
DOCUMENTS = 8000  # The examples come from the first half, and the second is the pool.
RANKS = 0, 4, 9  # Of the labels that are tried, by frequency.


def compare(corpus: Corpus, label: str, **settings: Any) -> None:
    records = [corpus.train[n] for n in np.random.default_rng(0).permutation(len(corpus.train))]
    half = min(len(records), DOCUMENTS) // 2
    examples = [record["text"] for record in records[:half] if label in record["labels"]][:EXAMPLES]
    pool = [record["text"] for record in records[half : 2 * half]]
    texts = [record["text"] for record in corpus.test]
    truth = np.array([label in record["labels"] for record in corpus.test])

    def trained(negatives: int) -> Annotator:
        y = [[label]] * len(examples) + [[]] * negatives + [None] * (len(pool) - negatives)
        return Annotator(**settings).fit(examples + pool, y)

    ours, assumed = trained(0), trained(NEGATIVES)
    aucs = [roc_auc_score(truth, each.predict_proba(texts)[:, 0]) for each in (ours, assumed)]
    tagged = np.mean([bool(given) for given in ours.predict(texts)])
    row(corpus.name, label, len(examples), np.array(aucs), np.array([tagged, truth.mean()]))


def main() -> None:
    parser = corpora.arguments(__doc__, ("ohsumed", "reuters20", "cooking", "goemotions"))
    parser.add_argument("--development", action="store_true", help="leave the test sets unread")
    given = parser.parse_args()
    header("Corpus", "Label", "Examples", "AUC, and with negatives", "Share tagged, and true")
    for whole in (corpora.load(given.data, name) for name in given.corpora):
        corpus = whole.development() if given.development else whole
        common = Counter(label for each in corpus.train for label in each["labels"]).most_common()
        for rank in RANKS:
            compare(corpus, common[rank][0])


if __name__ == "__main__":
    main()
