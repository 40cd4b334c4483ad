"""Google Cloud Storage."""

import errno
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any

import requests
import urllib3
from apache_beam.io.gcp.gcsio import create_storage_client
from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions
from google.api_core.exceptions import GoogleAPIError, NotFound, PreconditionFailed
from google.auth.exceptions import GoogleAuthError
from google.cloud.storage.exceptions import DataCorruption, InvalidResponse
from google.cloud.storage.retry import DEFAULT_RETRY

from ssokse.store.files import File, Snapshot
from transforms.io.stores.store import (
    CONNECT_SECONDS,
    READ_SECONDS,
    bucket_and_key,
    changed,
    failure,
)

RETRY_SECONDS = 45
_LISTED = "items(name,size,updated,generation,crc32c,contentEncoding),nextPageToken"
_FAILURES = (
    GoogleAPIError,
    GoogleAuthError,
    DataCorruption,
    InvalidResponse,
    ConnectionError,
    requests.RequestException,
    urllib3.exceptions.HTTPError,
)


class CloudStorage:
    def __init__(self, options: PipelineOptions) -> None:
        emulated = "STORAGE_EMULATOR_HOST" in os.environ
        anonymous = emulated or options.view_as(GoogleCloudOptions).no_auth
        self.client = create_storage_client(options, use_credentials=not anonymous)
        self.patience = {
            "timeout": (CONNECT_SECONDS, READ_SECONDS),
            "retry": DEFAULT_RETRY.with_timeout(RETRY_SECONDS),
        }

    def stat(self, path: str) -> File:
        blob = self._blob(path)
        with _reported(path):
            blob.reload(**self.patience)
        return _file(blob)

    def starting_with(self, prefix: str) -> Iterator[File]:
        bucket, key = bucket_and_key(prefix)
        with _reported(prefix):
            blobs = self.client.list_blobs(bucket, prefix=key, fields=_LISTED, **self.patience)
            yield from map(_file, blobs)

    def get(self, path: str) -> Snapshot:
        # The metadata comes first. Should the object change in between, its version is then the
        # older one, and a write on that condition fails as it should.
        file = self.stat(path)
        with _reported(path):
            return Snapshot(file, self._blob(path).download_as_bytes(**self.patience))

    def get_range(self, file: File, start: int, end: int) -> bytes:
        with _reported(file.path):
            try:
                data: bytes = self._blob(file.path).download_as_bytes(
                    start=start,
                    end=end - 1,
                    raw_download=True,  # A server that decompresses ignores the range.
                    if_generation_match=int(file.version),
                    checksum=None,  # The server's is that of the whole object.
                    **self.patience,
                )
            except (NotFound, PreconditionFailed):
                raise changed(file) from None
        return data

    def put(self, path: str, stream: IO[bytes], size: int) -> None:
        with _reported(path):
            self._blob(path).upload_from_file(stream, size=size, **self.patience)

    def put_if(self, path: str, data: bytes, version: str | None) -> bool:
        generation = int(version) if version else 0  # Generation 0 is "no such object".
        with _reported(path):
            try:
                self._blob(path).upload_from_string(
                    data, "application/json", if_generation_match=generation, **self.patience
                )
            except PreconditionFailed:
                return False
        return True

    def copy(self, source: File, target: str) -> None:
        original, copy = self._blob(source.path), self._blob(target)
        with _reported(source.path):
            token = copy.rewrite(original, **self.patience)[0]
            while token:  # A large object takes several requests.
                token = copy.rewrite(original, token, **self.patience)[0]

    def delete(self, paths: Sequence[str]) -> None:
        try:
            with self.client.batch():
                for path in paths:
                    self._blob(path).delete()
        except _FAILURES:
            # A batch is not retried, and tells of only one of its failures.
            for path in paths:
                with suppress(FileNotFoundError), _reported(path):
                    self._blob(path).delete(**self.patience)

    def _blob(self, path: str) -> Any:
        bucket, key = bucket_and_key(path)
        return self.client.bucket(bucket).blob(key)


def _file(blob: Any) -> File:
    return File(
        f"gs://{blob.bucket.name}/{blob.name}",
        blob.size,
        blob.updated.timestamp(),
        str(blob.generation),
        blob.crc32c or "",
        gzipped=blob.content_encoding == "gzip" and not blob.name.endswith((".gz", ".gzip")),
    )


@contextmanager
def _reported(path: str) -> Iterator[None]:
    try:
        yield
    except NotFound:
        raise FileNotFoundError(errno.ENOENT, "No such object or bucket", path) from None
    except _FAILURES as error:
        raise failure(path, getattr(error, "code", None), error) from error
