"""Imported by each worker of a cluster as it starts, as one of Beam's `--beam_plugins`.

A machine runs a worker for each core. If each also started a BLAS thread for each core, they
would fight over the cores, and their sums would round otherwise than in a local run.
"""

import os

from threadpoolctl import threadpool_limits

threadpool_limits(1)  # For the libraries that Beam has loaded already.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # For those that load later.
