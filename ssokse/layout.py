"""How documents are read. Light enough for `--help` to import."""

import codecs
from dataclasses import dataclass

from ssokse.errors import UsageError
from ssokse.options import check_options, option

FORMATS = ("jsonl", "csv", "tsv", "parquet", "text", "lines")


@dataclass(frozen=True)
class Layout:
    """Where a record keeps its id, text and labels."""

    format: str | None = option(None, "format of every file (default: by name)", choices=FORMATS)
    encoding: str = option("utf-8", "text encoding of the files")
    id_field: str | None = option(None, "field with the id (default: id, else file and position)")
    text_field: tuple[str, ...] = option(("text",), "fields with the text, joined in this order")
    label_field: str = option("labels", "field with the labels that apply")
    not_label_field: str = option("not_labels", "field with labels checked and found not to apply")
    label_separator: str | None = option(None, "what parts labels in one cell (default: ;)")
    keep_field: tuple[str, ...] = option((), "fields to carry to the output")

    def __post_init__(self) -> None:
        check_options(self)
        try:
            "".encode(self.encoding)
        except LookupError:
            raise UsageError(f"unknown encoding {self.encoding!r}") from None
        if self.label_separator == "":
            raise UsageError("label-separator is empty")
        for name in {"id", "status", "labels", "scores", "embedding"} & set(self.keep_field):
            raise UsageError(f"cannot keep the field {name!r}: annotations have one of that name")

    @property
    def utf8(self) -> bool:
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")
