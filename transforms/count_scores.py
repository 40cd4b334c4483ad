"""Score with one label's threshold set from outside, and count that label's scores."""

from collections.abc import Iterable

import apache_beam as beam

from ssokse.inference.scoring import Focus, Scorer
from ssokse.inference.share import ScoreCounts
from ssokse.native.arrays import Array
from ssokse.options import Extras
from ssokse.store import versions
from transforms.annotate import AnnotationHandler, Scored
from transforms.io.storage import FILES


class FocusedHandler(AnnotationHandler):
    def __init__(
        self, model: versions.Version, extras: Extras, label: str, threshold: float, threads: int
    ) -> None:
        super().__init__(model, extras=extras, threads=threads)
        self.focus = Focus(label, threshold)

    def load_model(self) -> Scorer:
        return Scorer(versions.load(self.version, FILES, labelled=False), self.focus)


class CountScores(beam.PTransform):  # type: ignore[misc]
    """Batches that a `FocusedHandler` scored, to one `ScoreCounts` of its label."""

    def expand(self, scored: beam.PCollection) -> beam.PCollection:
        return scored | beam.Map(_focus_scores) | beam.CombineGlobally(_Count())


def _focus_scores(scored: Scored) -> Array:
    return scored.annotated.focus_scores


class _Count(beam.CombineFn):  # type: ignore[misc]
    def create_accumulator(self) -> ScoreCounts:
        return ScoreCounts()

    def add_input(self, counts: ScoreCounts, scores: Array) -> ScoreCounts:
        counts.add(scores)
        return counts

    def merge_accumulators(self, parts: Iterable[ScoreCounts]) -> ScoreCounts:
        total = ScoreCounts()
        for part in parts:
            total.counts += part.counts
        return total

    def extract_output(self, counts: ScoreCounts) -> ScoreCounts:
        return counts
