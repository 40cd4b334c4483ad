"""Format 2: the keys of the ranker, which only a model with very many labels has."""

from ssokse.model.label_index import ExampleIndex, Limits, NameIndex
from ssokse.model.ranker import Network, Ranker
from ssokse.store.matrices import Arrays, flattened, sparse

_LIMITS = ("terms", "documents", "labels", "neighbours", "places")


def encode_ranker(ranker: Ranker) -> tuple[dict[str, int], Arrays]:
    names, examples, limits, network = ranker.names, ranker.examples, ranker.limits, ranker.network
    description = {key: getattr(limits, key) for key in _LIMITS}
    return description, {
        **flattened("ranker.names.terms", names.terms),
        **flattened("ranker.names.by_term", names.by_term),
        **flattened("ranker.names.subwords", names.subwords),
        **flattened("ranker.names.spellings", names.spellings),
        **flattened("ranker.names.lookalikes", names.lookalikes),
        "ranker.names.axes": names.axes,
        **flattened("ranker.examples.by_term", examples.by_term),
        **flattened("ranker.examples.labels", examples.labels),
        **flattened("ranker.examples.centroids", examples.centroids),
        **flattened("ranker.examples.rates", examples.rates),
        "ranker.examples.axes": examples.axes,
        "ranker.examples.counts": examples.counts,
        "ranker.examples.mentions": examples.mentions,
        "ranker.examples.right_mentions": examples.right_mentions,
        "ranker.network.hidden": network.hidden,
        "ranker.network.hidden_bias": network.hidden_bias,
        "ranker.network.output": network.output,
        "ranker.network.output_bias": network.output_bias,
    }


def decode_ranker(description: dict[str, int], arrays: Arrays) -> Ranker:
    return Ranker(
        names=NameIndex(
            terms=sparse("ranker.names.terms", arrays),
            by_term=sparse("ranker.names.by_term", arrays),
            subwords=sparse("ranker.names.subwords", arrays),
            spellings=sparse("ranker.names.spellings", arrays),
            lookalikes=sparse("ranker.names.lookalikes", arrays),
            axes=arrays["ranker.names.axes"],
        ),
        examples=ExampleIndex(
            by_term=sparse("ranker.examples.by_term", arrays),
            labels=sparse("ranker.examples.labels", arrays),
            centroids=sparse("ranker.examples.centroids", arrays),
            rates=sparse("ranker.examples.rates", arrays),
            axes=arrays["ranker.examples.axes"],
            counts=arrays["ranker.examples.counts"],
            mentions=arrays["ranker.examples.mentions"],
            right_mentions=arrays["ranker.examples.right_mentions"],
        ),
        limits=Limits(**{key: description[key] for key in _LIMITS}),
        network=Network(
            hidden=arrays["ranker.network.hidden"],
            hidden_bias=arrays["ranker.network.hidden_bias"],
            output=arrays["ranker.network.output"],
            output_bias=arrays["ranker.network.output_bias"],
        ),
    )
