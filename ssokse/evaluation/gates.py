"""The conditions under which an evaluation fails."""

from collections.abc import Iterator, Mapping

from ssokse.evaluation.comparison import CONFIDENCE, Comparison
from ssokse.evaluation.metrics import Evaluation

# Each gate's option, and the figure of the summary that it bounds.
GATES = {
    "min_f1": "micro_f1",
    "min_macro_f1": "macro_f1",
    "min_auc": "micro_auc",
    "min_macro_auc": "macro_auc",
    "min_average_precision": "micro_average_precision",
    "min_accuracy": "accuracy",
}
NO_NEGATIVES = (
    "the documents hold no negative example of any label that they have, so a model that always "
    "gave those labels would look perfect"
)


def failed_gates(
    evaluation: Evaluation, least: Mapping[str, float], comparison: Comparison | None
) -> Iterator[str]:
    """A sentence for each failure. `least` has a bound for some of GATES."""
    for gate, bound in least.items():
        name, flag = GATES[gate].replace("_", " "), "--" + gate.replace("_", "-")
        found = evaluation.summary[GATES[gate]]
        if found is None:
            yield f"{name} is undefined on these documents; {flag} asks for {bound}"
        elif found < bound:
            yield f"{name} is {found:.4f}; {flag} asks for {bound}"
    if comparison:
        for name, each in comparison.differences.items():
            if each.verdict == "worse":
                yield (
                    f"{name.replace('_', ' ')} is {-each.difference:.4f} worse than that of "
                    f"--against ({CONFIDENCE:.0%} interval {-each.high:.4f} to {-each.low:.4f})"
                )
    if (least or comparison) and not evaluation.has_negatives:
        yield f"no gate can pass: {_why_not(evaluation)}"


def _why_not(evaluation: Evaluation) -> str:
    if evaluation.outcomes.support.any():
        return NO_NEGATIVES
    return "no label applies to any of the documents"
