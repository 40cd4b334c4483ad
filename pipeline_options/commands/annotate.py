"""The settings of `ssokse annotate`."""

from dataclasses import MISSING, dataclass

from pipeline_options.commands.base import MODEL_HELP, Command
from ssokse.errors import UsageError
from ssokse.options import Extras, Rule, option


@dataclass(frozen=True, kw_only=True)
class Annotate(Command):
    summary = "tag a corpus"
    model: str = option(MISSING, MODEL_HELP, metavar="DIR")
    output: str = option(MISSING, "folder for the annotations", metavar="DIR")
    output_format: str = option(
        "jsonl", "format of the shards", choices=("jsonl", "parquet", "csv")
    )
    flat: bool = option(False, "write a row for each document and label, for SQL")
    incremental: bool = option(False, "score only the files that are new or changed")
    drop_missing: bool = option(False, "drop the annotations of input files that have gone")
    keep_missing: bool = option(False, "keep the annotations of input files that have gone")
    only: str | None = option(None, "write only the documents that get this label", metavar="LABEL")
    share: float | None = option(
        None, "with --only: give it to this share of documents, the best", least=1e-6, most=1
    )
    fail_on_drift: bool = option(False, "if the input has drifted, publish nothing and exit with 4")
    dry_run: bool = option(False, "say what would be scored, but write nothing")
    shard_megabytes: float = option(
        32.0, "input for one shard, where a file can be split", least=1e-4
    )
    rule: Rule
    extras: Extras

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.drop_missing and self.keep_missing:
            raise UsageError("give either --drop-missing or --keep-missing, not both")
        if self.keep_missing and not self.incremental:
            raise UsageError("--keep-missing needs --incremental")
        if self.flat and (self.extras.all_scores or self.extras.embeddings):
            raise UsageError(
                "--flat cannot go with --all-scores or --embeddings; "
                "--threshold 0 gives a row for every label"
            )
        if self.share and self.only is None:
            raise UsageError("--share needs --only")
        if self.share and self.rule != Rule():
            raise UsageError("--share cannot go with --threshold, --min-precision or --top-k")
