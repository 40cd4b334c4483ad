"""What decides a trained model. The command line's flags are made from these fields."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from enum import StrEnum
from typing import Any

from ssokse.errors import UsageError
from ssokse.options import check_options, option

KERNELS = ("linear", "intersection", "rbf")
MAX_BUDGET, MAX_RANK = 10_000, 2000  # Training holds several matrices of b x b and b x r.
FIRST_LAMBDA3 = 0.25  # Where cross-validation starts.


class Addition(StrEnum):
    """To the published model. docs/method.md says what each does."""

    WHITENING = "whitening"
    SHRINKAGE = "shrinkage"
    REFINEMENT = "refinement"
    TERM_WEIGHTS = "term-weights"
    DIRECT_PATH = "direct-path"
    NAME_PRIOR = "name-prior"
    BIAS_PRIOR = "bias-prior"
    PAIRS = "pairs"
    SUBWORDS = "subwords"
    FAMILIARITY = "familiarity"
    SHORTLIST = "shortlist"


ADDITIONS = tuple(map(str, Addition))
PREPARING = ("language", "html", "min_df", "max_terms", "seed")  # What a prepared corpus has fixed.
TEACHING = ("teacher", "teacher_documents")  # What it may have done ahead of training.
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {
        "without": ADDITIONS,
        "label_mode": "multiple",
        "budget": 500,
        "rank": 100,
        "alpha": 3.0,
        "lambda1": 0.01,
        "lambda2": 0.01,
        "lambda3": 0.1,
        "steps": 200,
        "folds": 1,
        "learning_rate": 0.1,
        "encoder_rate": 0.0007,
    },
}


@dataclass(frozen=True)
class Settings:
    language: str = option("english", "stemmer and stopword list, or none")
    teacher: str | None = option(
        None,
        "pretrained model to learn from: auto, a name on the model hub, or a folder",
        metavar="auto|NAME|DIR",
    )
    teacher_documents: int | None = option(
        None, "texts that the teacher reads (default: about a minute's worth)", least=1, most=20_000
    )
    html: bool = option(False, "the texts are HTML: read only what a browser would show")
    label_mode: str = option(
        "auto",
        "whether a document has one label at most; auto asks the labelled documents",
        choices=("auto", "single", "multiple"),
    )
    min_df: int | None = option(
        None, "documents that a term must be in (default: 2, or 1 in a small corpus)", least=1
    )
    max_terms: int = option(100_000, "largest vocabulary", least=1)
    seed: int = option(0, "seed of every random choice", least=0, most=2**32 - 1)
    kernel: str = option("linear", "kernel between documents", choices=KERNELS)
    gamma: float = option(0.5, "width of the RBF kernel", least=1e-6)
    budget: int = option(1000, "documents in the budget, b", least=1, most=MAX_BUDGET)
    rank: int = option(192, "axes of the semantic space, r", least=1, most=MAX_RANK)
    alpha: float = option(1.0, "weight of the reconstruction loss", least=0)
    beta: float = option(1.0, "weight of the label loss", least=1e-6)
    lambda1: float = option(200.0, "penalty on the encoder", least=0)
    lambda2: float = option(1.0, "penalty on the decoder", least=0)
    lambda3: float | None = option(
        None, "penalty on the label weights (default: cross-validated)", least=0
    )
    steps: int | None = option(None, "RMSProp steps (default: cross-validated)", least=1)
    folds: int = option(
        5, "how many of five folds to hold out; 0 calibrates nothing", least=0, most=5
    )
    learning_rate: float = option(0.5, "first step size of the label weights", least=1e-9)
    encoder_rate: float = option(0.002, "first step size of the encoder and decoder", least=0)
    without: tuple[str, ...] = option(
        (), "additions to the published model to turn off", choices=ADDITIONS
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "without", tuple(sorted(self.without)))
        check_options(self)
        if self.teacher and not self.uses(Addition.WHITENING):
            raise UsageError(
                "--teacher needs whitening, which --preset paper and --without turn off"
            )

    @classmethod
    def of(cls, preset: str, given: Mapping[str, Any]) -> "Settings":
        """A preset, changed by those of `given` that are settings and are not None."""
        if preset not in PRESETS:
            raise UsageError(f"--preset is {preset!r}; use one of {', '.join(PRESETS)}")
        changes = {f.name: given[f.name] for f in fields(cls) if given.get(f.name) is not None}
        # `without` turns more off, and never turns on what the preset has off.
        changes["without"] = {*PRESETS[preset].get("without", ()), *changes.get("without", ())}
        return cls(**PRESETS[preset] | changes)

    def uses(self, addition: Addition) -> bool:
        return addition not in self.without

    def least_frequency(self, documents: int) -> int:
        """In a small corpus most terms occur once, and they are too many to lose."""
        return self.min_df or (2 if documents >= 1000 else 1)
