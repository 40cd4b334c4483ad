"""Whether a document has one label or several."""

import numpy as np

from ssokse.corpus.targets import Targets
from ssokse.errors import DataError
from ssokse.model.decisions import LabelMode
from ssokse.progress import counted


def find_mode(targets: Targets, asked: str) -> LabelMode:
    """`asked` is auto, single or multiple."""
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
