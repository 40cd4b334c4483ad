"""How many documents of its own corpus a model finds unfamiliar, and how many of other corpora."""

import numpy as np
import pyarrow as pa

from benchmarks import corpora
from benchmarks.corpora import Corpus, header, row
from ssokse.inference.scoring import Scorer

MASKS = {"banking77": "1000", "ohsumed": "0.1", "nlupp-banking": "500", "tib-domains-en": "1000"}
OTHERS = (*MASKS, "cooking", "goemotions", "sib200-eng", "sib200-deu")


def unfamiliar_share(scorer: Scorer, corpus: Corpus, own: bool) -> str:
    """A stranger with no known term is caught too, as it gets no label."""
    blocks = scorer.score_all(pa.array([record["text"] for record in corpus.test]))
    caught = []
    for scores in blocks:
        usable = np.diff(scores.rows.indptr) > 0
        caught.append(scores.unfamiliar & usable if own else scores.unfamiliar | ~usable)
    return f"{np.concatenate(caught).mean():.1%}"


def main() -> None:
    parser = corpora.arguments(__doc__, list(MASKS))
    parser.add_argument("--development", action="store_true", help="leave the test sets unread")
    parser.add_argument("--teacher")
    given = parser.parse_args()
    loaded = {name: corpora.load(given.data, name) for name in OTHERS}
    if given.development:
        loaded = {name: corpus.development() for name, corpus in loaded.items()}
    header("Model", "Its own", "F1", "F1 with `--tag-unfamiliar`", *OTHERS)
    for name in given.corpora:
        corpus = loaded[name]
        annotator = corpora.trained(corpus, corpus.masks[MASKS[name]], teacher=given.teacher)
        scorer = Scorer(annotator.model_)
        f1 = [
            corpora.measure_ours(corpus, annotator.set_params(tag_unfamiliar=tag))[3:]
            for tag in (False, True)
        ]
        others = ("" if x == name else unfamiliar_share(scorer, loaded[x], False) for x in OTHERS)
        row(name, unfamiliar_share(scorer, corpus, True), *f1, *others)


if __name__ == "__main__":
    main()
