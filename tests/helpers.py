import json
import random
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
TICKETS = ROOT / "examples" / "tickets"
SSOKSE = str(Path(sys.executable).with_name("ssokse"))
NAMES = json.loads((TICKETS / "label_names.json").read_text())


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


TRAIN, TEST = (read_lines(TICKETS / name) for name in ("train.jsonl", "test.jsonl"))


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def texts(records):
    return [record["text"] for record in records]


def labels(records):
    return [record.get("labels") for record in records]


def documents(count, prefix="d", seed=0):
    choose = random.Random(seed).choice
    return [
        {"id": f"{prefix}{n}", "text": f"{choose(TRAIN)['text']} {choose(TRAIN)['text']}"}
        for n in range(count)
    ]


def topics(count, labelled, seed=0, kinds=8):
    """Texts in which each of one or two topics, t0 and on, shows through a lot of noise."""
    rng, records = random.Random(seed), []
    for n in range(count):
        chosen = sorted(rng.sample(range(kinds), rng.choice([1, 1, 2])))
        words = [f"w{t}x{rng.randrange(40)}" for t in chosen for _ in range(rng.randint(1, 7))]
        words += [f"w{rng.randrange(kinds)}x{rng.randrange(40)}" for _ in range(3)]
        words += [f"noise{rng.randrange(300)}" for _ in range(10)]
        given = [f"t{t}" for t in chosen] if n < labelled else None
        records.append({"id": f"{seed}-{n}", "text": " ".join(words), "labels": given})
    return records


def manifest(output):
    return json.loads((output / "manifest.json").read_text())


def published(output, kind="annotations"):
    return [record for shard in manifest(output)[kind] for record in read_lines(output / shard)]


def by_id(records):
    return sorted(records, key=lambda record: record["id"])


def files_in(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


def assert_tidy(output):
    listed = manifest(output)
    expected = {".lock", "manifest.json", *listed["annotations"], *listed["rejected"]}
    assert set(files_in(output)) == expected


def heed_ctrl_c():
    """For `preexec_fn`: tests that run in the background would pass on an ignored SIGINT."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def command(*arguments, program=SSOKSE, **options):
    """The installed command, in a process of its own."""
    line = [program, *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=600, **options)
