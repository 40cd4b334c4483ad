"""Multi-label text annotation by SS-OKSE, a budgeted kernel semantic embedding."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ssokse.errors import DataError, SsokseError, UsageError
from ssokse.options import Extras, Rule

if TYPE_CHECKING:
    from ssokse.annotator import Annotator

__all__ = ["Annotator", "DataError", "Extras", "Rule", "SsokseError", "UsageError"]
__version__ = "0.2.0"


def __getattr__(name: str) -> Any:  # On demand, since scikit-learn is slow to import.
    if name != "Annotator":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module("ssokse.annotator").Annotator
