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


FOREIGN = {
    "Ich habe mein Passwort vergessen": "account",
    "No puedo iniciar sesión en mi cuenta": "account",
    "Mein Paket wurde nicht geliefert": "delivery",
    "El mensajero no entregó mi pedido": "delivery",
    "Die Rechnung wurde zweimal von meiner Karte abgebucht": "billing",
    "La factura y el pago con tarjeta son incorrectos": "billing",
    "Die App stürzt nach dem Update auf meinem Handy ab": "app",
    "La aplicación se cierra en mi teléfono": "app",
    "Das Gerät ist kaputt und der Bildschirm gebrochen": "defect",
    "El producto llegó roto y dañado": "defect",
    "Ich möchte die Schuhe zurückgeben oder umtauschen": "returns",
    "Quiero devolver el artículo y un reembolso": "returns",
}


def test_the_multilingual_teacher_carries_english_labels_to_a_corpus_in_three_languages():
    def right(teacher):
        annotator = Annotator(teacher=teacher, language="none", label_names=NAMES, folds=1)
        annotator.fit([*texts(TRAIN), *FOREIGN], labels(TRAIN) + [None] * len(FOREIGN))
        best = annotator.classes_[annotator.predict_proba(list(FOREIGN)).argmax(1)]
        return sum(best == list(FOREIGN.values()))

    assert right("auto") >= 9 > 6 >= right(None)
