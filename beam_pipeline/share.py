"""Choose the threshold of `annotate --only LABEL --share P`, mostly in one pass over the corpus.

A sample gives a first guess. The corpus is then scored and staged with that guess, while its true
scores are counted. If the guess proves good, the staged shards are the result. If not, as when a
corpus is sorted by subject, the counts give the exact threshold for a second pass.
"""

import json
import math
from collections.abc import Iterator

import apache_beam as beam
import numpy as np
import pyarrow as pa

from beam_pipeline.annotation import Annotation
from beam_pipeline.session import Session
from ssokse.errors import SsokseError, UsageError
from ssokse.inference.scoring import Focus, Scorer
from ssokse.inference.share import ScoreCounts, is_near
from ssokse.model.model import Model
from ssokse.options import Extras, Rule
from ssokse.progress import log
from transforms.count_scores import CountScores
from transforms.io.manifest import Only
from transforms.io.output import Output
from transforms.io.sources import Piece
from transforms.io.storage import FILES
from transforms.read import read_piece

# Documents that a sample should have above its threshold. Chance then moves the share by 3%, so
# a random sample misses it by a tenth about once in a thousand.
_SAMPLE_HITS = 1000
_SAMPLE_MOST = 200_000  # A few seconds of the driver's time.
_SAMPLE_PIECES = 8


def kept_threshold(output: Output, fingerprint: str, wanted: Only) -> float | None:
    """Reruns keep a threshold, so that a document's fate does not depend on what came with it."""
    previous = output.manifest
    if not (previous and previous.only and previous.model.fingerprint == fingerprint):
        return None
    same = (previous.only.label, previous.only.share) == (wanted.label, wanted.share)
    return previous.only.threshold if same else None


def choose_threshold(
    job: Session, annotation: Annotation, model: Model, output: Output, label: str, share: float
) -> float:
    """The shards that this stages are reused by a run with the threshold that it returns."""
    if not job.runner.waits:
        raise UsageError("--share needs a run that waits for its job; a template takes --threshold")
    guess = _guess(job, model, label, share)
    # Every piece is scored, since the receipts of an interrupted run do not hold its scores.
    plan = annotation.plan(output.without_receipts(), job.files, Only(label, share, guess))
    path = f"{output.folder.path}/{plan.publication.staging.score_counts()}"

    def build(pipeline: beam.Pipeline) -> None:
        scored = annotation.scored(pipeline, plan)
        annotation.written(scored, plan)
        scored | "Count" >> CountScores() | "Save" >> beam.Map(_save, path)

    job.run("Annotating", build)
    saved = FILES.snapshot(path)
    if saved is None:
        raise SsokseError(
            f"the job left nothing in {output.folder.path}; its workers must share it"
        )
    counts = ScoreCounts.from_json(json.loads(saved.data))
    exact, found = counts.threshold_for(share), counts.share_from(guess)
    if is_near(found, share) or found == counts.share_from(exact):
        return guess
    log.info("A sample's threshold gave %.3g%% of the corpus, so it is scored again", 100 * found)
    return exact


def _guess(job: Session, model: Model, label: str, share: float) -> float:
    pieces = sorted(job.pieces, key=lambda piece: (piece.files, piece.start))
    ends = np.cumsum([piece.size for piece in pieces])
    # A systematic sample of the input's bytes: a piece gives its first records for each point.
    points = (np.arange(_SAMPLE_PIECES) + 0.5) * ends[-1] / _SAMPLE_PIECES
    places, hits = np.unique(np.searchsorted(ends, points), return_counts=True)
    each_point = math.ceil(min(_SAMPLE_HITS / share, _SAMPLE_MOST) / _SAMPLE_PIECES)
    scorer, counts = Scorer(model, Focus(label, threshold=1.0)), ScoreCounts()
    for place, points_in_piece in zip(places, hits, strict=True):
        for texts in _first_texts(job, pieces[place], int(points_in_piece) * each_point):
            counts.add(scorer.annotate(texts, Rule(), Extras()).focus_scores)
    return counts.threshold_for(share)


def _first_texts(job: Session, piece: Piece, count: int) -> Iterator[pa.Array]:
    for batch in read_piece(piece, job.command.layout, labelled=False):
        yield batch.documents["text"][:count]
        count -= len(batch.documents)
        if count <= 0:
            return


def _save(counts: ScoreCounts, path: str) -> None:
    FILES.write(path, json.dumps(counts.to_json()).encode())
