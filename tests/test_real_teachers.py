"""The two teachers that `auto` picks, from the model hub. `make test-teachers` runs these."""

import pytest

from ssokse import Annotator

from .helpers import NAMES, TEST, TICKETS, TRAIN, command, labels, texts

pytestmark = pytest.mark.hub


def test_the_english_teacher_improves_the_example(annotator, tmp_path):
    flags = "--input", TICKETS / "train.jsonl", "--label-names", TICKETS / "label_names.json"
    done = command("train", *flags, "--model", tmp_path, "--teacher", "auto", "--quiet")
    assert (done.returncode, done.stderr) == (0, "")
    taught = Annotator.load(tmp_path)
    assert "/all-MiniLM-L6-v2@" in taught.teacher
    assert (
        taught.score(texts(TEST), labels(TEST)) > annotator.score(texts(TEST), labels(TEST)) + 0.02
    )


def test_the_multilingual_teacher_carries_labels_to_other_languages():
    unlabelled = [
        "Der Kurier hat die Sendung an eine falsche Adresse gebracht",
        "Auf meiner Rechnung steht ein Betrag, den ich nicht kenne",
        "No puedo iniciar sesión en mi cuenta desde ayer",
        "El repartidor dejó la caja en la calle",
    ]
    annotator = Annotator(teacher="auto", language="none", label_names=NAMES)
    annotator.fit(texts(TRAIN) + unlabelled, labels(TRAIN) + [None] * 4)
    assert "multilingual" in annotator.model_.settings.teacher
    tickets = {
        "Ich habe mein Passwort vergessen": "account",
        "Mein Paket wurde nicht geliefert": "delivery",
        "La factura y el pago con tarjeta son incorrectos": "billing",
    }
    best = annotator.classes_[annotator.predict_proba(list(tickets)).argmax(1)]
    assert best.tolist() == list(tickets.values())
