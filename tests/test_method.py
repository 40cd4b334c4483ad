"""The fast forms of the method against its slow definitions."""

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from scipy.sparse import csr_array, random_array
from scipy.special import expit

from ssokse import Annotator, DataError
from ssokse.corpus import vectors
from ssokse.corpus.corpus import from_memory
from ssokse.inputs import read_labels
from ssokse.model import folded
from ssokse.model.features import KernelFeatures
from ssokse.model.forward import Names, Weights
from ssokse.model.kernels import Intersection, make_kernel
from ssokse.model.labels import LabelSet
from ssokse.native.sparse import unit_rows
from ssokse.settings import KERNELS, Settings
from ssokse.training import batches, direct_path, examples
from ssokse.training.optimiser import Optimiser, Scalars
from ssokse.training.priors import UNTAUGHT
from ssokse.training.space import DIRECT_SCALE, fit_space

from .helpers import NAMES, TEST, TRAIN, labels, texts, topics


def slow_kernel(settings, x, kernel):
    budget = getattr(kernel, "rounded_budget", kernel.budget).toarray()
    if settings.kernel == "linear":
        return x @ budget.T
    if settings.kernel == "rbf":
        return np.exp(-settings.gamma * ((x[:, None] - budget) ** 2).sum(2))
    return np.minimum((x / x.sum(1, keepdims=True))[:, None], budget).sum(2)


def slow_rows(counts, term_weights):
    rows = np.where(counts > 0, 1 + np.log(np.maximum(counts, 1)), 0) * term_weights
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def unit(rows):
    return rows / np.sqrt((rows**2).sum(1, keepdims=True) + 1e-8)


def random_rows(count, seed):
    rows = random_array((count, 30), density=0.4, dtype=np.float32, rng=seed)
    return unit_rows(csr_array(rows))


@pytest.mark.parametrize("name", KERNELS)
def test_sparse_and_folded_kernels_equal_the_definition(name):
    settings, rows = Settings(kernel=name), random_rows(40, 1)
    kernel = make_kernel(name, random_rows(25, 0), settings.gamma)
    expected = slow_kernel(settings, rows.toarray(), kernel)
    matrix = np.random.default_rng(0).normal(size=(25, 7)).astype(np.float32)
    np.testing.assert_allclose(kernel(rows), expected, atol=1e-5)
    np.testing.assert_allclose(
        KernelFeatures(kernel, None).fold(matrix)(rows), expected @ matrix, atol=3e-4
    )


def test_rounding_the_intersection_budget_changes_the_kernel_little():
    budget, rows = random_rows(25, 0), random_rows(40, 1)
    kernel, exact = Intersection(budget), budget.toarray() / budget.sum(1)[:, None]
    expected = np.minimum((rows.toarray() / rows.sum(1)[:, None])[:, None], exact).sum(2)
    assert abs(kernel(rows) - expected).mean() < 0.02
    rounded = kernel.rounded_budget.toarray()
    np.testing.assert_allclose(
        kernel.gram(), np.minimum(rounded[:, None], rounded).sum(2), atol=1e-5
    )


@pytest.mark.parametrize("preset", ["paper", "default"])
@pytest.mark.parametrize("pruned", [False, True])
def test_loss_and_gradients_equal_those_of_an_explicit_feature_map(preset, pruned, monkeypatch):
    """With the linear kernel the feature map is the row itself, so no kernel trick is needed."""
    monkeypatch.setattr(direct_path, "DIRECT_LIMIT", 30 if pruned else 10**6)
    rng = np.random.default_rng(0)
    settings = Settings.of(
        preset,
        {"label_mode": "multiple", "budget": 8, "rank": 3, "alpha": 0.7, "beta": 1.3, "lambda1": 2},
    )
    counts = csr_array(rng.poisson(0.6, (30, 20)).astype(np.float32))
    y = [["a"], ["a", "b"], [], ["c"], {"a": True, "b": False}, ["b"]] + [None] * 24
    corpus = from_memory(counts, read_labels(y, known={}).lists, settings, None)
    space = fit_space(corpus, settings)
    names = Names(random_rows(3, 2)[:, :20], rng.normal(size=(3, 3)).astype(np.float32))
    data = examples.Examples(corpus.labelled, LabelSet(tuple("abc")), names, space)
    optimiser = Optimiser(data, settings)
    terms, coder = optimiser.direct_terms, optimiser.priors.encoder.shape
    path = terms.kind(terms, np.arange(6))
    batch = next(batches.minibatches(data, np.arange(6), path, 0))
    direct = path.pack(csr_array((3, 20), dtype=np.float32)).shape
    shapes = {
        "encoder": coder,
        "decoder": coder,
        "head": (3, 3),
        "direct": direct,
        "bias": 3,
        "gains": 2,
    }
    weights = {name: rng.normal(0, 0.5, shape) for name, shape in shapes.items()}

    budget, everything = (
        space.features.kernel.budget.toarray(),
        slow_rows(counts.toarray(), space.term_weights),
    )
    x = slow_rows(vectors.counts_of(corpus.labelled, 20).toarray(), space.term_weights)
    basis = np.eye(len(budget)) if space.features.basis is None else space.features.basis
    said = corpus.labelled.select(["labels", "not_labels"]).to_pylist()

    def slow_loss(w):
        h = everything @ budget.T @ basis @ w["encoder"]
        rebuilt = h @ (basis @ w["decoder"]).T @ budget
        codes = x @ budget.T @ basis @ w["encoder"]
        if preset == "default":
            codes = unit((codes - h.mean(0)) * space.shrinkage)
        table = w["direct"]
        if terms.pruned:
            table = path.unpack(table)[:, terms.terms].toarray().T
        p = expit(
            codes @ (w["head"] + w["gains"][0] * names.axes).T
            + DIRECT_SCALE * x[:, terms.terms] @ table
            + w["gains"][1] * x @ names.rows.T
            + w["bias"]
        )
        entropy = sum(
            -np.log(p[n, c] if label in row["labels"] else 1 - p[n, c])
            for n, row in enumerate(said)
            for c, label in enumerate("abc")
            if row["not_labels"] is None or label in row["labels"] + row["not_labels"]
        )
        anchor = optimiser.priors.encoder if preset == "default" else 0
        squares = [
            2 * (w["encoder"] - anchor) ** 2,
            settings.lambda2 * (w["decoder"] - anchor) ** 2,
            0.4 * w["head"] ** 2,
            0.4 * w["direct"] ** 2,
            (w["gains"] - UNTAUGHT.gains) ** 2,
            (preset == "default") * (w["bias"] + 1) ** 2,
        ]
        reconstruction = ((everything - rebuilt) ** 2).sum(1).mean()
        return 0.7 / 2 * reconstruction + (1.3 * entropy + sum(s.sum() for s in squares) / 2) / 6

    tensors = {name: tf.constant(value, tf.float32) for name, value in weights.items()}
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        loss = optimiser.objective(Weights(**tensors), batch, Scalars(6.0, 0.4, -1.0))
    assert float(loss) == pytest.approx(slow_loss(weights), rel=1e-4)
    for name, gradient in tape.gradient(loss, tensors).items():
        numeric = np.zeros_like(weights[name])
        for cell in np.ndindex(numeric.shape):
            step = np.zeros_like(numeric)
            step[cell] = 1e-5
            up, down = (slow_loss(weights | {name: weights[name] + s}) for s in (step, -step))
            numeric[cell] = (up - down) / 2e-5
        np.testing.assert_allclose(tf.convert_to_tensor(gradient), numeric, atol=2e-3, rtol=2e-3)


@pytest.mark.parametrize(
    ("kernel", "preset", "dense"),
    [
        ("linear", "default", True),
        ("intersection", "default", False),
        ("rbf", "default", True),
        ("intersection", "paper", True),
    ],
)
def test_scores_equal_the_slow_definition(kernel, preset, dense, monkeypatch):
    monkeypatch.setattr(folded, "DENSE_LIMIT", 10**8 * dense)
    annotator = Annotator(
        kernel=kernel, preset=preset, label_names=NAMES, budget=150, lambda3=0.2, steps=60, folds=1
    )
    model = annotator.fit(texts(TRAIN), labels(TRAIN)).model_
    space, weights, analyser = model.space, model.weights, model.analyser
    counts = np.array(
        [[terms.count(t) for t in model.vocabulary] for terms in map(analyser.terms, texts(TEST))]
    )
    x, names = slow_rows(counts, space.term_weights), model.names.rows.toarray()
    k, head = (
        slow_kernel(model.settings, x, space.features.kernel),
        weights.head + weights.gains[0] * model.names.axes,
    )
    if preset == "default":
        codes = unit((k @ space.features.basis - space.mean) @ weights.encoder * space.shrinkage)
    else:
        codes = k @ weights.encoder
    evidence = codes @ head.T + x @ (DIRECT_SCALE * weights.direct + weights.gains[1] * names).T
    if preset == "default":
        words = [[t for t in analyser.terms(text) if t not in "?!"] for text in texts(TEST)]
        unknown = np.array([sum(t not in model.vocabulary for t in each) for each in words])
        known = np.array([len(set(each) & set(model.vocabulary)) for each in words])
        evidence *= 1 - (unknown / (known + unknown + 1))[:, None] ** model.familiarity.patience
    expected = expit(model.decisions.slope * (evidence + weights.bias) + model.decisions.intercept)
    np.testing.assert_allclose(annotator.predict_proba(texts(TEST)), expected, atol=1e-4)
    np.testing.assert_allclose(annotator.transform(texts(TEST)), codes, atol=1e-4)


def test_the_start_is_the_best_reconstruction_even_with_near_copies_in_the_budget():
    settings = Settings(budget=40, rank=5, without=["refinement", "term-weights"])
    base = np.random.default_rng(0).poisson(1, (20, 12)).astype(np.float32)
    counts = csr_array(np.vstack([base, base * 2]))  # Forty rows in twelve dimensions.
    space = fit_space(
        from_memory(counts, (pa.nulls(40, vectors.LABEL_LIST),) * 2, settings, None), settings
    )
    x = slow_rows(counts.toarray(), space.term_weights)
    np.testing.assert_allclose(
        np.diag(space.moments), np.linalg.svd(x)[1][:10] ** 2 / 40, atol=1e-4
    )


def test_labels_train_the_encoder(annotator):
    model = annotator.model_
    frozen = Annotator(label_names=NAMES, encoder_rate=0, folds=1).fit(texts(TRAIN), labels(TRAIN))
    start = model.space.first_encoder(0)
    assert abs(model.weights.encoder - start).max() > 1e-3
    np.testing.assert_array_equal(frozen.model_.weights.encoder, start)


def test_unlabelled_documents_improve_the_tags():
    records, test = topics(2000, labelled=40), topics(400, labelled=400, seed=1)
    with_them, without = (
        Annotator(language="none", budget=200, rank=30, folds=2)
        .fit(texts(part), labels(part))
        .score(texts(test), labels(test))
        for part in (records, records[:40])
    )
    assert with_them > without + 0.1


@pytest.mark.parametrize("shared_terms", [1, 2000])
def test_pruned_weights_and_sampled_labels_still_learn(monkeypatch, shared_terms):
    monkeypatch.setattr(direct_path, "SHARED_TERMS", shared_terms)
    records, test = topics(1500, 1500, kinds=60), topics(300, 300, seed=1, kinds=60)
    annotator = Annotator(language="none", budget=100, rank=8, lambda3=0.2, steps=60, folds=0)
    whole = annotator.fit(texts(records), labels(records)).score(texts(test), labels(test))
    monkeypatch.setattr(direct_path, "DIRECT_LIMIT", 60 * 2300)
    monkeypatch.setattr(batches, "SAMPLED_LABELS", 10)
    monkeypatch.setattr(examples, "CACHE_LIMIT", 0)
    annotator.fit(texts(records), labels(records))
    assert annotator.model_.weights.direct.nnz <= 60 * 2300
    assert annotator.score(texts(test), labels(test)) > whole - 0.08 > 0.4


def test_divergence_is_a_clear_error(annotator):
    with pytest.raises(DataError, match="diverged"):
        Annotator(learning_rate=1e30).fit(texts(TRAIN), labels(TRAIN))
