"""Sample the documents that the budget, the basis of the kernel's space, is drawn from."""

import apache_beam as beam

from ssokse.corpus import vectors
from transforms.smallest import KeepSmallest


class SampleBudget(beam.PTransform):  # type: ignore[misc]
    """Tables of vectors to one table: a seeded uniform sample of the distinct ones."""

    def expand(self, tables: beam.PCollection) -> beam.PCollection:
        return tables | beam.CombineGlobally(KeepSmallest(vectors.sample, vectors.SAMPLE_SIZE))
