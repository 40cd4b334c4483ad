"""The output folder, whose manifest is its commit point."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from ssokse.errors import BusyError, DataError, SsokseError, UsageError
from ssokse.inference.drift import compare
from ssokse.inference.scoring import STATUSES
from ssokse.store.files import LOCK, PARTIAL
from transforms.io.storage import FILES
from transforms.survey import check_rejected
from transforms.write import KINDS, WORK, Receipt, Staging

FORMAT = 1
MANIFEST = "manifest.json"
Manifest = dict[str, Any]
_OURS = re.compile(
    rf"({MANIFEST}|{LOCK}|({WORK}|{'|'.join(KINDS)})/part-\d{{5,}}-[0-9a-f]{{16}}"
    rf"(-[0-9a-f]{{32}})?\.(jsonl?|csv|parquet)){PARTIAL}"
)


def read_manifest(output: str) -> Manifest | None:
    path = f"{output}/{MANIFEST}"
    if not FILES.exists(path):
        return None
    try:
        manifest: Manifest = json.loads(FILES.read(path))
        if manifest["format"] > FORMAT:
            raise DataError(f"{output} was written by a newer ssokse; upgrade this one")
        if {"run", "generation", "recipe", "pieces"} <= manifest.keys():
            return manifest
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError):
        pass
    raise UsageError(f"{path} is damaged or is not ssokse's; move it away or use another --output")


def own_files(output: str) -> dict[str, int]:
    """The size of every file in the folder, which must hold nobody else's."""
    if FILES.exists(output):
        raise UsageError(f"--output {output} is a file; give a folder")
    sizes = _sizes(output)
    for name in sizes:
        if not _OURS.fullmatch(name):
            raise UsageError(
                f"{output} holds {name}, which ssokse did not write; use another --output"
            )
    return sizes


def is_whole(shard: dict[str, Any], sizes: dict[str, int]) -> bool:
    return bool(shard["bytes"] in (sizes.get(shard["path"]), sizes.get(shard.get("staged", ""))))


@dataclass(frozen=True)
class Publication:
    """The last step of the pipeline, so that a job needs no driver to finish. Safe to repeat."""

    staging: Staging
    run: str
    previous_run: str | None
    carried: list[int]  # Places in the previous manifest's `pieces`.
    finished: list[str]  # Receipts that a failed run left.
    expected: int  # Receipts that this run's workers owe.
    max_rejected: float
    model: dict[str, str]
    reference: dict[str, Any]

    def publish(self, receipts: Iterable[Receipt]) -> None:
        output, fresh = self.staging.output, list(receipts)
        previous = read_manifest(output)
        if previous and previous["run"] == self.run:
            later = f"part-{self.staging.generation + 1:05d}-"  # The next run may have begun.
            return self._sweep(previous, (n for n in FILES.names(output) if later not in n))
        self._check_unchanged(previous)
        if len(fresh) != self.expected:
            raise SsokseError(f"the runner finished {len(fresh)} pieces of {self.expected}")
        fresh += [Receipt(**json.loads(FILES.read(f"{output}/{name}"))) for name in self.finished]
        fresh.sort(key=_place)
        carried = [Receipt(**previous["pieces"][n]) for n in self.carried] if previous else []
        manifest = self._manifest(fresh, carried)

        sizes = _sizes(output)
        shards = [shard for receipt in fresh + carried for shard in receipt.shards.values()]
        for shard in shards:
            if not is_whole(shard, sizes):
                raise SsokseError(
                    f"{output}/{shard['path']} has gone or changed; run the job again"
                )
        staged = (shard for shard in shards if sizes.get(shard.get("staged", "")) == shard["bytes"])
        FILES.move({f"{output}/{s['staged']}": f"{output}/{s['path']}" for s in staged})
        self._check_unchanged(read_manifest(output))
        FILES.write(f"{output}/{MANIFEST}", json.dumps(manifest, indent=1).encode())
        self._sweep(manifest, sizes)

    def _check_unchanged(self, found: Manifest | None) -> None:
        if (found and found["run"]) != self.previous_run:
            raise BusyError(
                f"another run published to {self.staging.output} meanwhile; this one has not"
            )

    def _manifest(self, fresh: list[Receipt], carried: list[Receipt]) -> Manifest:
        counts, labels = Counter[str](), Counter[str]()
        for receipt in fresh:
            counts.update(receipt.counts)
            labels.update(receipt.labels)
        annotated, rejected = counts["annotated"], counts["rejected"]
        first = next(filter(None, (receipt.first_rejection for receipt in fresh)), None)
        check_rejected(rejected, annotated + rejected, self.max_rejected, first)
        skipped = sum(r.counts["annotated"] + r.counts["rejected"] for r in carried)
        statistics = {
            "documents": annotated,
            "statuses": {status: counts[status] for status in STATUSES.to_pylist()},
            "unknown_word_rate": counts["unknown_words"] / max(counts["words"], 1),
            "untagged_share": (annotated - counts["ok"]) / max(annotated, 1),
            "label_frequencies": {label: n / annotated for label, n in sorted(labels.items())},
        }
        pieces = sorted(fresh + carried, key=_place)
        return {
            "format": FORMAT,
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
            "model": self.model,
            "counts": {
                "read": annotated + rejected + skipped,
                "annotated": annotated,
                "rejected": rejected,
                "skipped": skipped,
            },
            **{
                kind: [p.shards[kind]["path"] for p in pieces if kind in p.shards] for kind in KINDS
            },
            "statistics": statistics,
            "warnings": compare(statistics, self.reference),
            "run": self.run,
            "generation": self.staging.generation,
            "recipe": self.staging.recipe,
            "pieces": [_lasting(piece) for piece in pieces],
        }

    def _sweep(self, manifest: Manifest, names: Iterable[str]) -> None:
        """Delete those of our own files that the manifest does not list."""
        live = {MANIFEST, LOCK, *manifest["annotations"], *manifest["rejected"]}
        FILES.delete(
            self.staging.output, [n for n in names if _OURS.fullmatch(n) and n not in live]
        )


def _sizes(output: str) -> dict[str, int]:
    return {file.path[len(output) + 1 :]: file.size for file in FILES.under(output)}


def _place(receipt: Receipt) -> tuple[str, int]:
    return receipt.files[0][0], receipt.start


def _lasting(receipt: Receipt) -> dict[str, Any]:
    """What a later run needs to know of a piece."""
    return {
        "files": receipt.files,
        "start": receipt.start,
        "end": receipt.end,
        "shards": {k: {"path": s["path"], "bytes": s["bytes"]} for k, s in receipt.shards.items()},
        "counts": {name: receipt.counts[name] for name in ("annotated", "rejected")},
    }
