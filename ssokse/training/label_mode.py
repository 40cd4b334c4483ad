"""Whether a document has one label or several."""

import numpy as np

from ssokse.errors import DataError
from ssokse.model.decisions import LabelMode
from ssokse.progress import counted
from ssokse.training.examples import Examples


def find_mode(examples: Examples, asked: str) -> LabelMode:
    """`asked` is auto, single or multiple."""
    if examples.labelled_count < examples.count:
        return LabelMode.MULTIPLE  # Each label is learnt against the background on its own.
    targets = examples.targets
    sizes = np.diff(targets.positive.indptr)
    several = int((sizes > 1).sum())
    if asked == "single" and several:
        raise DataError(
            f"--label-mode is single, but more than one label is on {counted(several, 'document')}"
        )
    # A partly checked document may have further labels, so most must have been checked in full.
    unproven = several or 2 * targets.partial.sum() > len(sizes)
    if asked == "multiple" or (asked == "auto" and unproven) or targets.positive.shape[1] == 1:
        return LabelMode.MULTIPLE
    return LabelMode.EXACTLY_ONE if sizes.all() else LabelMode.AT_MOST_ONE
