"""One suite over a local disk, S3 and Cloud Storage."""

import gzip
import io
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions

from ssokse.errors import BusyError
from ssokse.store import versions
from ssokse.store.writer import writing
from transforms.io.listing import matches
from transforms.io.storage import FILES, Storage
from transforms.io.stores import gcs, s3

from .helpers import by_id, command, documents, published, write_lines
from .object_store import Disk, cloud_storage, object_store

on_buckets = pytest.mark.parametrize("store", ["s3", "gs"], indirect=True)


@pytest.fixture(params=["disk", "s3", "gs"])
def store(request, tmp_path):
    kinds = {"s3": object_store, "gs": cloud_storage}
    with kinds.get(request.param, lambda: nullcontext(Disk(f"{tmp_path}/disk")))() as found:
        FileSystems.set_options(PipelineOptions(list(found.flags)))  # As every command does.
        yield found


@pytest.fixture
def nightly(cli, model, store):
    def run(*flags, source="in"):
        paths = "--input", f"{store.url}/{source}", "--output", f"{store.url}/out"
        return cli("annotate", "--json", "--model", model, *paths, *store.flags, *flags)

    return run


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def result_in(store):
    """The published records, from a folder that must hold nothing else."""
    manifest = json.loads(store.get("out/manifest.json"))
    shards = [f"out/{name}" for name in manifest["annotations"]]
    assert {key for key in store.names() if key.startswith("out/")} == {
        "out/manifest.json",
        *shards,
    }
    return by_id(json.loads(line) for shard in shards for line in store.get(shard).splitlines())


def variant(annotator, number):
    model = annotator.model_
    return replace(model, training=replace(model.training, documents=number))


@on_buckets
def test_a_bucket_needs_none_of_the_connectors_that_a_local_command_leaves_out(model, store):
    store.put("in/a.jsonl", lines(documents(20)))
    paths = "--input", f"{store.url}/in", "--output", f"{store.url}/out"
    done = command("annotate", "--quiet", "--model", model, *paths)  # With no flag of Beam's.
    assert done.returncode == 0, done.stderr
    assert len(result_in(store)) == 20


def test_every_kind_of_file_gives_what_it_does_on_a_disk(
    nightly, store, annotate, output, tmp_path
):
    records, table = documents(300), io.BytesIO()
    pq.write_table(pa.Table.from_pylist(records[200:]), table, row_group_size=30)
    store.put("in/a [1].jsonl", lines(records[:150]))
    store.put("in/deep/b.jsonl.gz", gzip.compress(lines(records[150:200])))
    store.put("in/c.parquet", table.getvalue())
    assert nightly("--shard-megabytes", 0.008, "--incremental").json["counts"]["annotated"] == 300
    annotate(write_lines(tmp_path / "all.jsonl", records))
    assert result_in(store) == by_id(published(output))

    store.put("in/note.txt", b"my parcel is late")
    counts = nightly("--incremental").json["counts"]
    assert (counts["annotated"], counts["skipped"]) == (1, 300)
    assert nightly(source="in/a [1].jsonl").code == 0
    assert len(result_in(store)) == 150


def test_globs_match_as_on_a_disk(store):
    for name in "a.jsonl", "b.csv", "d=1/c.jsonl", "d=1/e/f.jsonl", "d=2/g.jsonl", ".h/i.jsonl":
        store.put(f"g/{name}", b"{}")
    store.put("gone/j.jsonl", b"{}")
    expected = {
        "g": "abcfgi",
        "g/*": "abcfg",
        "g/*/": "cfg",
        "g/d=*": "cfg",
        "g/*.jsonl": "a",
        "g/**/*.jsonl": "acfg",
        "g/d=[2-9]/?.jsonl": "g",
        "g/*/*.jsonl": "cg",
        "g/**/e": "f",
        "*/j.*": "j",
        "g/a.jsonl/*": "",
        "g/a": "",
    }
    for pattern, names in expected.items():
        files = (file for match in matches(f"{store.url}/{pattern}") for file in match.files)
        assert {os.path.basename(file.path)[0] for file in files} == set(names), pattern


def test_a_file_replaced_under_a_run_fails_it(nightly, store, monkeypatch):
    store.put("in/a.jsonl", lines(documents(200)))
    real = Storage.finish

    def replacing(*arguments):
        store.put("in/a.jsonl", lines(documents(210, "new")))
        real(*arguments)

    monkeypatch.setattr(Storage, "finish", replacing)
    assert nightly("--shard-megabytes", 0.02).failed(3, "changed while")


def test_an_edited_shard_stays(nightly, store):
    store.put("in/a.jsonl", lines(documents(5)))
    nightly()
    (shard,) = (key for key in store.names() if "annotations/" in key)
    store.put(shard, edited := store.get(shard) + b"{}\n")
    assert nightly().failed(2, "has been changed")
    assert store.get(shard) == edited


def test_versions_are_saved_read_and_pruned(cli, annotator, store):
    folder, saved = f"{store.url}/model", []
    for number in range(4):
        with writing(folder, FILES) as writer:
            saved.append(writer.save(variant(annotator, number)).fingerprint)
    assert {key.split("/")[2] for key in store.names() if "versions" in key} == set(saved[1:])
    assert cli("promote", "--model", folder, "--version", saved[1], *store.flags).code == 0
    listed = cli("versions", "--model", folder, "--json", *store.flags).json["versions"]
    assert [(each["documents"], each["current"]) for each in listed] == [
        (3, False),
        (2, False),
        (1, True),
    ]


@on_buckets
def test_the_time_zone_changes_nothing(nightly, store, monkeypatch):
    store.put("in/a.jsonl", lines(documents(5)))
    try:
        for zone, skipped in (
            ("AAA-1BBB,J1/0,J365/25", 0),
            ("UTC", 5),
        ):  # The first is always summer.
            monkeypatch.setenv("TZ", zone)
            time.tzset()
            assert nightly("--incremental").json["counts"]["skipped"] == skipped
    finally:
        monkeypatch.undo()
        time.tzset()


@on_buckets
def test_a_bucket_is_a_folder(cli, model, store, output):
    store.put("a.jsonl", lines(documents(5)))
    flags = "annotate", "--json", "--model", model, "--output", output, *store.flags
    assert cli(*flags, "--input", store.url).json["counts"]["read"] == 5
    assert cli(*flags, "--input", f"{store.url}-none/in").failed(1, "No such object or bucket")


@on_buckets
def test_an_object_that_is_stored_gzipped(nightly, store):
    for name in "a.jsonl", "b.jsonl.gz":
        store.put(f"in/{name}", gzip.compress(lines(documents(200, name))), encoding="gzip")
    outcome = nightly("--shard-megabytes", 0.001)
    if store.url.startswith("s3"):
        assert outcome.failed(3, "a.jsonl is stored gzipped")
    else:
        assert outcome.json["counts"]["annotated"] == 400


@on_buckets
@pytest.mark.parametrize(
    ("fault", "phrase"), [(403, "was denied"), (503, "failed"), ("cut", "failed")]
)
def test_a_failing_store_is_one_line_and_worth_a_retry(nightly, store, monkeypatch, fault, phrase):
    monkeypatch.setattr(s3, "ATTEMPTS", 1)
    monkeypatch.setattr(gcs, "RETRY_SECONDS", 0.01)
    store.put("in/a.jsonl", lines(documents(5)))
    store.proxy.fault = lambda _, target: fault if "/in/a.jsonl" in target else None
    assert nightly().failed(1, "in/a.jsonl", phrase)
    store.proxy.fault = lambda *_: None
    assert nightly().code == 0


@on_buckets
def test_a_download_that_breaks_off_is_repeated(store):
    store.put("a.jsonl", data := lines(documents(50)))
    file, faults = FILES.stat(f"{store.url}/a.jsonl"), ["cut"]
    store.proxy.fault = lambda _, target: faults.pop() if faults and "a.jsonl" in target else None
    assert FILES.open(file).read() == data
    assert not faults


@on_buckets
def test_of_two_runs_only_one_publishes(nightly, store, monkeypatch):
    store.put("in/a.jsonl", lines(documents(5)))
    nightly()
    before = result_in(store)
    rival = json.dumps(json.loads(store.get("out/manifest.json")) | {"run": "rival"}).encode()
    real = Storage.write_if_unchanged

    def overtaken(*arguments):  # After the last look at the manifest.
        store.put("out/manifest.json", rival)
        return real(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Storage, "write_if_unchanged", overtaken)
        assert nightly("--top-k", 1).failed(5, "another run published")
    assert store.get("out/manifest.json") == rival
    assert sum(key.startswith("out/annotations") for key in store.names()) == 1
    assert nightly("--incremental").code == 0
    assert result_in(store) == before


@on_buckets
def test_the_slower_of_two_trainings_is_left_as_a_candidate(annotator, store):
    folder = f"{store.url}/model"
    with writing(folder, FILES) as slow, writing(folder, FILES) as quick:
        first = quick.save(variant(annotator, 1))
        with pytest.raises(BusyError, match="only a candidate"):
            slow.save(variant(annotator, 2))
    assert versions.current(folder, FILES) == first
    assert len(versions.read_pointer(folder, FILES).kept) == 2


@on_buckets
def test_a_version_cannot_come_back_while_it_is_being_pruned(annotator, store, monkeypatch):
    folder, real = f"{store.url}/model", Storage.delete

    def save(number):
        with writing(folder, FILES) as writer:
            return writer.save(variant(annotator, number), keep=1)

    def interrupted(*arguments):
        with pytest.raises(BusyError, match="is deleting"):
            save(0)
        with writing(folder, FILES) as writer, pytest.raises(ValueError, match="pruned"):
            writer.promote(oldest.fingerprint)
        real(*arguments)

    oldest, _ = save(0), save(1)
    with monkeypatch.context() as patch:
        patch.setattr(Storage, "delete", interrupted)
        save(2)
    assert not any(oldest.fingerprint in key for key in store.names())
    assert versions.load(save(0), FILES).training.documents == 0


@on_buckets
def test_racing_writers_leave_every_kept_version_whole(annotator, store):
    folder = f"{store.url}/model"

    def save(number):
        try:
            with writing(folder, FILES) as writer:
                return writer.save(variant(annotator, number % 4), keep=2)
        except BusyError:
            return None

    with ThreadPoolExecutor(3) as threads:
        assert any(list(threads.map(save, range(9))))
    for fingerprint in versions.read_pointer(folder, FILES).fingerprints:
        assert versions.load(versions.Version(folder, fingerprint), FILES)


@on_buckets
def test_a_rerun_makes_few_requests_and_fetches_little(nightly, store):
    store.put("in/a.jsonl", data := lines(documents(4000)))
    flags = "--shard-megabytes", len(data) / 19.5 / 2**20
    nightly(*flags)
    store.proxy.requests.clear()
    assert nightly(*flags).code == 0
    requests = store.proxy.requests
    assert 20 < len(requests) <= 8 * 20
    fetched = sum(each.fetched for each in requests if "in/a.jsonl" in each.target)
    assert len(data) <= fetched <= 1.2 * len(data)


@on_buckets
def test_one_table_of_many_is_fetched_alone(store):
    rng, path = np.random.default_rng(0), f"{store.url}/run.arrow"
    tables = [pa.table({"x": rng.integers(0, 100, 10_000)}) for _ in range(8)]
    FILES.write_tables(path, tables)
    store.proxy.requests.clear()
    assert FILES.read_table(path, 5) == tables[5]
    assert 0 < sum(each.fetched for each in store.proxy.requests) <= 1.2 * tables[5].nbytes
