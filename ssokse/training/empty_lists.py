"""Notice when `[]` was meant as "not labelled", as it is in an export of null arrays."""

import numpy as np

from ssokse.corpus.vectors import Source
from ssokse.errors import DataError
from ssokse.training.held_out import HeldOut

LEAST_EMPTY = 0.2  # Of the documents. Fewer do little harm, and may be the odd ones out.
LEAST_DOCUMENTS = 20  # Of each kind.
# The AUC of telling the two kinds apart is 0.5 if they are the same, and about 0.65 if a third of
# the unlabelled documents happen to need no label. Reuters' true negatives give 0.9.
ALIKE = 0.7


def check_empty_lists(held_out: HeldOut) -> None:
    """Stop if the `[]` documents look, beyond doubt, as likely to have a label as the others.

    Only for a corpus in which no document is marked as unlabelled in any other way.
    """
    whole = held_out.rows((held_out.sources == Source.CORPUS) & held_out.checked.all(1))
    has_label = np.asarray(whole.applies.any(1) | (whole.unlisted > 0))
    empty, others = int((~has_label).sum()), int(has_label.sum())
    if min(empty, others) < LEAST_DOCUMENTS or empty < LEAST_EMPTY * len(has_label):
        return
    from scipy.stats import mannwhitneyu

    best = whole.logits.max(1)
    auc = mannwhitneyu(best[has_label], best[~has_label]).statistic / (empty * others)
    error = np.sqrt((1 / empty + 1 / others) / 12 * held_out.copies)
    if auc + 2 * error < ALIKE:
        raise DataError(
            f"{empty / len(has_label):.0%} of the documents have the labels [], which says that "
            "no label applies, yet they cannot be told from those with labels and no document is "
            "unlabelled; if nobody has labelled them, set --empty-labels to unlabelled, and if "
            "no label applies to them, set it to none"
        )
