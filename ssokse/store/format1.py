"""Format 1, which release 0.1.0 wrote.

It left some of a model's meaning to the code. Here those values are written out, and they must
never follow the defaults of later releases.
"""

from ssokse.store.format2 import Stored

ADDITIONS = (
    *("whitening", "shrinkage", "refinement", "term-weights"),
    *("direct-path", "name-prior", "bias-prior"),
)
DIRECT_SCALE = 1.3
LEVELS = 4  # Of the intersection kernel.
TOKENISER_RULES = 1


def to_format_2(stored: Stored) -> Stored:
    old, arrays, labelled = stored
    settings, analyser = old["settings"], old["analyser"]
    additions = [addition for addition in ADDITIONS if addition not in settings["without"]]
    new = {
        "settings": settings
        | {"html": False, "label_mode": "multiple", "teacher": None, "teacher_documents": None},
        "additions": additions,
        "analyser": analyser and analyser | {"rules": TOKENISER_RULES, "html": False},
        "kernel": {"name": settings["kernel"], "gamma": settings["gamma"], "levels": LEVELS},
        "space": {
            "documents": arrays["space.documents"].item(),
            "whitened": "whitening" in additions,
            "taught": False,
            "normalised": "shrinkage" in additions,
            "direct_scale": DIRECT_SCALE,
        },
        "decisions": {
            key: arrays[f"decisions.{key}"].item()
            for key in ("slope", "intercept", "shared", "floor")
        }
        | {"mode": "multiple"},
        "familiarity": None,
        "training": old["training"] | {"origin": "unknown", "held_out": None, "corpora": []},
        "label_changes": [],
        "interface": {
            "form": "lists",
            "classes": [],
            "text_fields": [],
            "rule": {
                "threshold": None,
                "top_k": None,
                "min_precision": None,
                "tag_unfamiliar": False,
            },
        },
    }
    return Stored(old | new, arrays, labelled)
