"""How documents are read. Light enough for `--help` to import."""

import codecs
from dataclasses import dataclass
from enum import StrEnum

from ssokse.errors import UsageError
from ssokse.options import check_options, option

CELL_LENGTH = 32_000  # Of a text in a review sheet. A spreadsheet's cell holds little more.


class Format(StrEnum):
    JSONL = "jsonl"
    CSV = "csv"
    TSV = "tsv"
    XLSX = "xlsx"
    PARQUET = "parquet"
    TEXT = "text"
    LINES = "lines"


class Quoting(StrEnum):
    """How a table writes a quote that belongs to a cell's text."""

    DOUBLE = "double"  # "say ""yes""", as RFC 4180 and spreadsheets do.
    BACKSLASH = "backslash"  # "say \"yes\"", as Spark does.
    NONE = "none"  # say "yes": no cell is quoted.


class EmptyLabels(StrEnum):
    """What an empty list of labels means."""

    NONE = "none"
    UNLABELLED = "unlabelled"


class Conflicts(StrEnum):
    """What to do with copies of a document that have different labels."""

    MERGE = "merge"
    LAST = "last"
    KEEP = "keep"


@dataclass(frozen=True)
class Layout:
    """Where a record keeps its id, text and labels."""

    format: str | None = option(
        None, "format of every file (default: by name)", choices=tuple(Format)
    )
    encoding: str = option("utf-8", "text encoding of the files")
    id_field: str | None = option(None, "field with the id (default: id, else file and position)")
    text_field: tuple[str, ...] = option(("text",), "fields with the text, joined in this order")
    html: bool = option(False, "the texts are HTML: read only what a browser would show")
    label_field: str = option("labels", "field with the labels that apply")
    not_label_field: str = option("not_labels", "field with labels checked and found not to apply")
    label_separator: str | None = option(None, "what parts labels in one cell (default: ;)")
    label_columns: tuple[str, ...] = option((), "a 0/1 field for each label, named after it")
    null_labels: tuple[str, ...] = option((), "markers, such as NA or -1, that mean unlabelled")
    empty_labels: str | None = option(
        None, "what [] means, no label applies or nobody has looked", choices=tuple(EmptyLabels)
    )
    conflicts: str | None = option(
        None,
        "for copies of a document with different labels, join their labels, let the later input "
        "win, or learn from each",
        choices=tuple(Conflicts),
    )
    trust_annotations: bool = option(False, "take the output of `annotate` as true labels")
    keep_field: tuple[str, ...] = option((), "fields to carry to the output")
    keep_all_fields: bool = option(False, "carry every field to the output")
    keep_prefix: str | None = option(None, "prefix for kept fields whose names the output uses")
    quoting: str | None = option(
        None, "how a table writes a quote inside a cell", choices=tuple(Quoting)
    )
    worksheet: str | None = option(None, "the sheet to read, where a workbook has several")

    def __post_init__(self) -> None:
        check_options(self)
        try:
            "".encode(self.encoding)
        except LookupError:
            raise UsageError(f"unknown encoding {self.encoding!r}") from None
        if self.label_separator == "":
            raise UsageError("--label-separator is empty")
        if self.label_columns and self.label_field != Layout.label_field:
            raise UsageError("give either --label-field or --label-columns, not both")
        if self.keep_field and self.keep_all_fields:
            raise UsageError("give either --keep-field or --keep-all-fields, not both")

    @property
    def doubts_empty_lists(self) -> bool:
        """A row of zeros under --label-columns says plainly that no label applies."""
        return self.empty_labels != EmptyLabels.NONE and not self.label_columns

    @property
    def utf8(self) -> bool:
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")
