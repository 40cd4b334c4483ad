"""One client for each store and process, made when the first URL needs it."""

import os
from functools import lru_cache
from typing import Any

from apache_beam.options.pipeline_options import PipelineOptions

from pipeline_options.runners.beam_private import current_options
from ssokse.errors import UsageError
from transforms.io.stores.store import ObjectStore


def store_of(path: str) -> ObjectStore:
    return _client(path.partition("://")[0], current_options(), os.getpid())


@lru_cache(maxsize=4)
def _client(scheme: str, options: Any, process: int) -> ObjectStore:
    """`process` is part of the key, since a forked worker must not share its parent's sockets."""
    options = options or PipelineOptions([])
    try:
        if scheme == "s3":
            from transforms.io.stores.s3 import S3

            return S3(options)
        if scheme == "gs":
            from transforms.io.stores.gcs import CloudStorage

            return CloudStorage(options)
    except ImportError:
        extra = "aws" if scheme == "s3" else "gcp"
        raise UsageError(f"cannot reach {scheme}:// without ssokse's {extra} extra") from None
    raise UsageError(f"cannot reach {scheme}://; a path is local, gs:// or s3://")
