"""After three rounds of `select`: the precision that is delivered, against what was asked for."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks import corpora
from benchmarks.corpora import Corpus, header, row
from benchmarks.review_loop import selected
from ssokse.corpus import vectors
from ssokse.corpus.corpus import from_memory
from ssokse.corpus.vectors import Source
from ssokse.errors import UsageError
from ssokse.inference.scoring import Scorer
from ssokse.model.model import Model
from ssokse.options import Rule
from ssokse.settings import Settings
from ssokse.text.analyser import Analyser
from ssokse.training.recalibration import recalibrate
from ssokse.training.train import train

START, ROUNDS, SAMPLE = 200, 3, 500
ASKED = {"banking77": (0.8, 0.9), "cooking": (0.6, 0.7, 0.8)}


def trained(corpus: Corpus, sources: Mapping[str, Source], settings: Settings) -> Model:
    """As `ssokse train` would, given the corpus and its review sheets."""
    texts, y = pa.array(corpus.texts, pa.large_string()), corpus.labels(sources)
    labels = pa.array(y, vectors.LABEL_LIST), pa.nulls(len(y), vectors.LABEL_LIST)
    prepared = from_memory(texts, labels, settings, Analyser.for_language(settings.language))
    by_text = {each["text"]: sources[each["id"]] for each in corpus.train if each["id"] in sources}
    column = pa.array([by_text[text] for text in prepared.labelled["text"].to_pylist()], pa.int8())
    place = vectors.SCHEMA.get_field_index("source")
    prepared = replace(prepared, labelled=prepared.labelled.set_column(place, "source", column))
    return train(prepared, settings, corpus.label_names or {})


def delivered(corpus: Corpus, model: Model, asked: float) -> Any:
    """Precision on the test set, and the share of its documents that are tagged."""
    scorer, texts = Scorer(model), pa.array([r["text"] for r in corpus.test], pa.large_string())
    try:
        rule = Rule(min_precision=asked)
        chosen = np.vstack([scorer.choose(scores, rule) for scores in scorer.score_all(texts)])
    except UsageError:
        return "refused"
    right = [model.labels.ids[n] in corpus.test[at]["labels"] for at, n in np.argwhere(chosen)]
    return np.array([np.mean(right), chosen.any(1).mean()])


def run(corpus: Corpus, settings: Settings) -> None:
    sources = dict.fromkeys(corpus.draw(START, settings.seed), Source.CORPUS)
    model = trained(corpus, sources, settings)
    for _ in range(ROUNDS):
        sources |= selected(corpus, set(sources), model, settings.seed)
        model = trained(corpus, sources, settings)
    fresh = [key for key in corpus.draw(len(corpus.train), seed=99) if key not in sources]
    sample = pa.Table.from_pylist(corpus.train).select(["id", "text", "labels"])
    sample = sample.filter(np.isin(sample["id"], fresh[:SAMPLE]))
    sample = sample.append_column("not_labels", pa.nulls(len(sample), vectors.LABEL_LIST))
    calibrated = recalibrate(model, sample)
    for asked in ASKED[corpus.name]:
        found = (delivered(corpus, each, asked) for each in (model, calibrated))
        row(corpus.name, settings.seed, asked, *found)


def main() -> None:
    parser = corpora.arguments(__doc__, tuple(ASKED))
    parser.add_argument("--development", action="store_true", help="leave the test sets unread")
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    header("Corpus", "Seed", "Asked", "After the loop", f"After `calibrate` on {SAMPLE}")
    for name in given.corpora:
        corpus = corpora.load(given.data, name)
        for seed in range(given.seeds):
            run(corpus.development() if given.development else corpus, Settings(seed=seed))


if __name__ == "__main__":
    main()
