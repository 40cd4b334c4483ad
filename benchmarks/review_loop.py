"""From the 1% mask: labels that `select` asks for against random ones; and updates."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure

from benchmarks import corpora
from benchmarks.corpora import Corpus, header, row
from pipeline_options.commands.select import Select
from ssokse import Annotator, selection
from ssokse.corpus.vectors import Source
from ssokse.inference.scoring import Scorer
from ssokse.model.model import Model

ROUND, ROUNDS, REPEATS = 200, 4, 3
# The search is off on both sides, so that its noise is not mistaken for a difference.
FIXED: dict[str, Any] = {"lambda3": 0.15, "steps": 60}


def selected(corpus: Corpus, ids: set[str], model: Model, seed: int) -> dict[str, Source]:
    """The ids on a review sheet, and how each was chosen."""
    rest = pa.RecordBatch.from_pylist([r for r in corpus.train if r["id"] not in ids])
    scorer = Scorer(model)
    pool = selection.pool([selection.drawn(rest, scorer, seed)], selection.pool_size(ROUND))
    sheet = selection.choose(pool, ROUND, scorer, model.settings, Select.random_share).to_pylist()
    return {each["id"]: Source.RANDOM if each["random"] else Source.PICKED for each in sheet}


def selected_curve(corpus: Corpus, seed: int) -> list[float]:
    ids, curve = set(corpus.masks["0.01"]), []
    for done in range(ROUNDS + 1):
        annotator = corpora.trained(corpus, ids, seed=seed, **FIXED)
        curve.append(corpora.measure_ours(corpus, annotator)[2])
        if done < ROUNDS:
            ids |= selected(corpus, ids, annotator.model_, seed).keys()
    return curve


def random_precision(corpus: Corpus, new: int) -> float:
    start, found = corpus.masks["0.01"], []
    for seed in range(REPEATS):
        ids = list(dict.fromkeys(start + corpus.draw(len(start) + new, seed)))[: len(start) + new]
        annotator = corpora.trained(corpus, ids, seed=seed, folds=0, **FIXED)
        found.append(corpora.measure_ours(corpus, annotator)[2])
    return float(np.mean(found))


def compare_selection(loaded: list[Corpus], path: Path) -> None:
    counts = [ROUND * n for n in (1, 2, ROUNDS, 2 * ROUNDS)]
    header("Corpus", "Start", *(f"+{count}" for count in counts))
    figure = Figure((12, 3.2 * -(-len(loaded) // 3)), layout="constrained")
    for number, corpus in enumerate(loaded, 1):
        means = np.mean([selected_curve(corpus, seed) for seed in range(REPEATS)], 0)
        ours = {ROUND * n: mean for n, mean in enumerate(means)}
        random = {0: ours[0]} | {count: random_precision(corpus, count) for count in counts}
        cells = (np.array([curve[n] for curve in (ours, random) if n in curve]) for n in counts)
        row(corpus.name, np.array([ours[0]]), *cells)
        axes = figure.add_subplot(-(-len(loaded) // 3), 3, number)
        for name, curve in ("ssokse select", ours), ("random", random):
            axes.plot(list(curve), list(curve.values()), marker="o", label=name)
        axes.set(title=corpus.name, xlabel="New labelled documents", ylabel="Average precision")
        axes.grid(alpha=0.25)
        axes.legend(loc="lower right")
    figure.savefig(path, dpi=90)


def compare_updates(loaded: list[Corpus]) -> None:
    """The last fifth of a corpus with the 10% mask arrives after the first model is trained."""
    header("Corpus", "Before", "Updated", "Retrained", "Update", "Retraining")
    for corpus in loaded:
        order = np.random.default_rng(99).permutation(len(corpus.train))
        texts, labels, cut = corpus.texts, corpus.labels(corpus.masks["0.1"]), len(order) * 4 // 5
        X, y = [texts[n] for n in order], [labels[n] for n in order]
        annotator = Annotator(label_names=corpus.label_names).fit(X[:cut], y[:cut])
        aucs, seconds = [corpora.measure_ours(corpus, annotator)[:2]], []
        for step, start in (annotator.partial_fit, cut), (annotator.fit, 0):
            started = time.perf_counter()
            step(X[start:], y[start:])
            seconds.append(f"{time.perf_counter() - started:.1f} s")
            aucs.append(corpora.measure_ours(corpus, annotator)[:2])
        row(corpus.name, *aucs, *seconds)


def main() -> None:
    parser = corpora.arguments(__doc__, corpora.NAMES)
    parser.add_argument("--only", choices=["select", "update"])
    parser.add_argument("--development", action="store_true", help="leave the test sets unread")
    parser.add_argument("--figure", type=Path, default=Path("docs/select.png"))
    given = parser.parse_args()
    loaded = [corpora.load(given.data, name) for name in given.corpora]
    loaded = [corpus.development() for corpus in loaded] if given.development else loaded
    if given.only != "update":
        compare_selection(loaded, given.figure)
    if given.only != "select":
        compare_updates(loaded)


if __name__ == "__main__":
    main()
