"""Count the requests and bytes of `annotate` on emulated object stores, with added latency."""

import argparse
import contextlib
import io
import json
import tempfile
from collections.abc import Sequence
from itertools import pairwise

from beam_pipeline import cli
from benchmarks.corpora import header, row
from ssokse import Annotator
from tests.helpers import TRAIN, documents, labels, texts
from tests.object_store import Request, cloud_storage, object_store

SHARD_DOCUMENTS = 1000


def waits(requests: Sequence[Request], latency: float) -> float:
    """How many times over the latency was paid: requests that overlap share one wait."""
    starts = sorted(request.started for request in requests)
    return 1 + sum(min(later - start, latency) for start, later in pairwise(starts)) / latency


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shards", type=int, default=100)
    parser.add_argument("--latency", type=float, default=0.1, help="seconds added to each request")
    given = parser.parse_args()
    records = documents(given.shards * SHARD_DOCUMENTS)
    data = "".join(json.dumps(record) + "\n" for record in records).encode()
    megabytes = len(data) / (given.shards - 0.5) / 2**20
    header(
        f"{given.shards} shards, one worker",
        "Requests",
        "Bytes fetched / input",
        "Waits while scoring",
        "Waits while publishing",
    )
    with tempfile.TemporaryDirectory() as model:
        Annotator().fit(texts(TRAIN), labels(TRAIN)).save(model)
        for name, emulator in ("S3", object_store), ("Cloud Storage", cloud_storage):
            with emulator() as store:
                store.put("in.jsonl", data)
                paths = "--input", f"{store.url}/in.jsonl", "--output", f"{store.url}/out"
                line = ["annotate", "--model", model, *paths, *store.flags, "--quiet"]
                line += ["--shard-megabytes", str(megabytes), "--direct_num_workers=1"]
                runs = {"": [], "a rerun": [], "incremental, nothing new": ["--incremental"]}
                for run, flags in runs.items():
                    store.proxy.requests.clear()
                    store.proxy.latency = given.latency if run else 0
                    with contextlib.redirect_stdout(io.StringIO()):
                        assert cli.main(line + flags) == 0
                    if run:
                        _report(f"{name}, {run}", store.proxy.requests, len(data), given.latency)


def _report(name: str, requests: Sequence[Request], size: int, latency: float) -> None:
    reads = [n for n, each in enumerate(requests) if "in.jsonl" in each.target]
    scoring, publishing = requests[: reads[-1] + 1], requests[reads[-1] + 1 :]
    fetched = sum(request.fetched for request in requests) / size
    waited = (f"{waits(part, latency):.0f}" for part in (scoring, publishing))
    row(name, len(requests), f"{fetched:.2f}", *waited)


if __name__ == "__main__":
    main()
