"""An incremental run ends as a full run would, and neither wipes nor doubles a result."""

import gzip
import os
import random
import shutil

import pytest

from ssokse import Annotator

from .helpers import (
    TEST,
    assert_tidy,
    by_id,
    documents,
    files_in,
    labels,
    manifest,
    published,
    read_lines,
    texts,
    write_lines,
)


def test_incremental_scores_only_what_is_new_or_changed(annotate, archive, output, full_run):
    def counts():
        found = annotate(archive, "--incremental").json["counts"]
        assert by_id(published(output)) == full_run(archive)
        return found["annotated"], found["skipped"]

    assert counts() == (60, 0)
    assert counts() == (0, 60)
    write_lines(archive / "d.jsonl", documents(5, "d"))
    assert counts() == (5, 60)
    (archive / "a.jsonl").write_text((archive / "a.jsonl").read_text().replace("a", "o"))
    assert counts() == (20, 45)
    (archive / "b.jsonl").rename(archive / "renamed.jsonl")
    assert counts() == (20, 45)
    (output / manifest(output)["annotations"][0]).unlink()
    assert counts() == (20, 45)


def test_a_new_model_or_new_settings_score_everything(annotate, archive, model, tmp_path):
    annotate(archive, "--incremental")
    assert annotate(archive, "--incremental", "--all-scores").json["counts"]["annotated"] == 60
    Annotator.load(model).partial_fit(texts(TEST[:5]), labels(TEST[:5])).save(tmp_path / "new")
    again = annotate(archive, "--incremental", "--all-scores", "--model", tmp_path / "new")
    assert again.json["counts"]["annotated"] == 60


def test_files_that_have_gone_need_a_decision(annotate, archive, output):
    annotate(archive)
    (archive / "a.jsonl").unlink()
    before = files_in(output)
    assert annotate(archive, "--incremental").failed(
        3, "a.jsonl", "--drop-missing", "--keep-missing"
    )
    assert files_in(output) == before
    (archive / "b.jsonl").rename(archive / "renamed.jsonl")
    assert annotate(archive, "--incremental", "--keep-missing").code == 0
    assert len(published(output)) == 60
    assert annotate(archive, "--incremental", "--keep-missing", "--top-k", 1).failed(
        3, "settings changed"
    )
    assert annotate(archive, "--incremental", "--drop-missing").code == 0
    assert len(published(output)) == 40


def test_any_history_of_changes_ends_as_a_full_run_would(annotate, archive, output, full_run):
    rng = random.Random(0)
    flags = "--max-rejected", 1, "--shard-megabytes", 0.002
    for night in range(12):
        victim = rng.choice(sorted(archive.iterdir()))
        match night % 4:
            case 0:
                write_lines(
                    archive / f"{night}.jsonl", [*documents(night, f"n{night}-"), {"text": 1}]
                )
            case 1:
                for name in "xy":
                    (archive / f"{name}{night}.txt").write_text(rng.choice(texts(TEST)))
            case 2:
                victim.rename(victim.with_stem(f"moved{night}"))
            case 3:
                victim.unlink()
        counts = annotate(archive, "--incremental", "--drop-missing", *flags).json["counts"]
        lines = sum(len(path.read_text().splitlines()) for path in archive.iterdir())
        assert (
            lines == counts["read"] == counts["annotated"] + counts["rejected"] + counts["skipped"]
        )
        assert lines == len(published(output)) + len(published(output, "rejected"))
        assert by_id(published(output)) == full_run(archive, *flags)
        assert_tidy(output)


@pytest.mark.parametrize(
    ("name", "empty"),
    [("day.csv", b""), ("day.csv", b"id,text\r\n"), ("day.csv.gz", gzip.compress(b"id,text\n"))],
    ids=["no bytes", "header", "compressed header"],
)
def test_an_export_that_arrives_empty_is_like_one_that_is_missing(
    annotate, archive, output, name, empty
):
    full = b"id,text\n1,my parcel is late\n"
    (archive / name).write_bytes(gzip.compress(full) if name.endswith(".gz") else full)
    annotate(archive)
    before = files_in(output)
    (archive / name).write_bytes(empty)
    assert annotate(archive).failed(3, name, "no record", "--drop-missing")
    assert annotate(archive, "--incremental").failed(3, name, "--keep-missing")
    assert files_in(output) == before
    for _ in range(2):
        assert annotate(archive, "--incremental", "--keep-missing").code == 0
        assert len(published(output)) == 61
    assert annotate(archive, "--incremental", "--drop-missing").code == 0
    assert annotate(archive).json["counts"]["read"] == len(published(output)) == 60


def test_an_empty_input_under_a_new_name_wipes_nothing(annotate, archive, output, tmp_path):
    annotate(archive)
    empty = write_lines(tmp_path / "tonight.jsonl", [])
    assert annotate(empty).failed(3, "no record", "--drop-missing")
    assert len(published(output)) == 60
    assert annotate(empty, "--drop-missing").json["counts"]["read"] == 0
    assert_tidy(output)


@pytest.mark.parametrize("change", ["appended", "edited"])
@pytest.mark.parametrize("way", ["link", "move"])
def test_a_folder_under_another_path_is_not_doubled(
    annotate, archive, output, tmp_path, full_run, way, change
):
    annotate(archive)
    records = read_lines(archive / "a.jsonl")
    records = records + documents(1, "new") if change == "appended" else records[:0:-1]
    write_lines(archive / "a.jsonl", records)
    other = tmp_path / "other"
    other.symlink_to(archive) if way == "link" else archive.rename(other)
    assert annotate(other, "--incremental", "--keep-missing").code == 0
    assert by_id(published(output)) == full_run(other)


def test_a_namesake_in_the_next_partition_is_no_move(annotate, output, tmp_path):
    for day in range(2):  # The same ids, for other texts.
        folder = write_lines(tmp_path / f"day{day}" / "part.jsonl", documents(9, seed=day)).parent
        assert annotate(folder, "--incremental", "--keep-missing").code == 0
        shutil.rmtree(folder)
    assert len(published(output)) == 18


def test_rejections_are_judged_over_the_whole_input(annotate, archive):
    flags = archive, "--incremental", "--max-rejected"
    annotate(*flags, 0.05)
    write_lines(archive / "d.jsonl", [*documents(1, "d"), {"id": "bad", "text": {}}])
    assert annotate(*flags, 0.05).json["counts"]["rejected"] == 1
    assert annotate(*flags, 0.01).failed(3, "1 of 62", "d.jsonl")


def test_a_swap_is_noticed_and_new_permissions_are_not(annotate, output, tmp_path, full_run):
    one, other = (tmp_path / "in" / f"{name}.jsonl" for name in "ab")
    write_lines(one, [{"id": "a", "text": "my parcel is late"}])
    write_lines(other, [{"id": "a", "text": "card charge wrong"}])
    for path in one, other:
        os.utime(path, (1e9, 1e9))
    annotate(one, "--incremental")
    one.chmod(0o600)
    assert annotate(one, "--incremental").json["counts"]["skipped"] == 1
    shutil.copy2(other, one)
    assert annotate(one, "--incremental").json["counts"]["annotated"] == 1
    assert published(output) == full_run(one)


def test_a_rolling_window_of_many_small_files_keeps_what_has_gone(annotate, output, tmp_path):
    days = [write_lines(tmp_path / "in" / f"{n}.jsonl", documents(1, f"{n}-")) for n in range(100)]
    flags = tmp_path / "in", "--incremental", "--keep-missing"
    annotate(*flags)
    days[0].unlink()
    write_lines(days[-1], documents(2, "99-"))
    assert annotate(*flags).json["counts"]["annotated"] == 2
    assert len(published(output)) == 101


def test_a_result_of_format_1_is_neither_scored_again_nor_doubled(annotate, archive, output):
    annotate(archive)
    old = manifest(output) | {"format": 1}
    for piece in old["pieces"]:
        del piece["marks"]
        piece["files"] = [file[:4] for file in piece["files"]]
        piece["shards"] = {"annotations": piece["shards"][0]}
    write_lines(output / "manifest.json", [old])
    assert annotate(archive, "--incremental").json["counts"]["skipped"] == 60
    assert all(piece["files"][0][4] for piece in manifest(output)["pieces"])  # Their versions.

    write_lines(archive / "a.jsonl", read_lines(archive / "a.jsonl") + documents(1, "new"))
    moved = archive.rename(archive.with_name("moved"))
    assert annotate(moved, "--incremental", "--keep-missing").code == 0
    assert len(published(output)) == 61


def test_a_kept_partition_column_has_one_type(annotate, output, tmp_path):
    def shops(*flags):
        run = annotate(tmp_path / "in", "--incremental", "--keep-field", "shop", *flags)
        return run.json["counts"]["annotated"], {each["shop"] for each in published(output)}

    def arrives(shop):
        return write_lines(tmp_path / "in" / f"shop={shop}" / "a.jsonl", documents(1, shop))

    first = arrives("1")
    assert shops() == (1, {1})
    named = arrives("web")
    assert shops() == (2, {"1", "web"})
    named.unlink()
    arrives("2")
    assert shops("--keep-missing") == (1, {"1", "2", "web"})
    assert shops("--drop-missing") == (2, {1, 2})
    first.unlink()
    arrives("app")
    flags = "--incremental", "--keep-field", "shop", "--keep-missing"
    assert annotate(tmp_path / "in", *flags).failed(3, "shop=1", "between number and text")


def test_a_file_that_is_compressed_later_is_not_doubled(annotate, output, tmp_path):
    path = write_lines(tmp_path / "in" / "a.jsonl", [{"text": text} for text in texts(TEST)])
    annotate(path.parent)
    path.with_suffix(".jsonl.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()
    assert annotate(path.parent, "--incremental", "--keep-missing").code == 0
    assert len(published(output)) == len(TEST)
