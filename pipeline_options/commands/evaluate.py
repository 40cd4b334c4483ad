"""The settings of `ssokse evaluate`."""

from dataclasses import MISSING, dataclass

from pipeline_options.commands.base import MODEL_HELP, NAMES_HELP, Command
from ssokse.options import Rule, option


@dataclass(frozen=True, kw_only=True)
class Evaluate(Command):
    summary = "measure a model on labelled documents"
    model: str = option(MISSING, MODEL_HELP, metavar="DIR")
    against: str | None = option(
        None, "compare with this model, and fail if --model is worse beyond chance", metavar="DIR"
    )
    report: str | None = option(None, "write an HTML report here", metavar="FILE")
    label_names: str | None = option(None, NAMES_HELP, metavar="FILE")
    min_f1: float | None = option(None, "gate on micro F1", least=0, most=1)
    min_macro_f1: float | None = option(None, "gate on macro F1", least=0, most=1)
    min_auc: float | None = option(None, "gate on micro AUC", least=0, most=1)
    min_macro_auc: float | None = option(None, "gate on macro AUC", least=0, most=1)
    min_average_precision: float | None = option(
        None, "gate on micro average precision", least=0, most=1
    )
    min_accuracy: float | None = option(
        None, "gate on the accuracy of a single-label model", least=0, most=1
    )
    include_trained: bool = option(False, "also measure documents that a model was trained on")
    rule: Rule
