"""Amazon S3, and stores that speak its protocol."""

import errno
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import boto3
import botocore.exceptions as errors
from apache_beam.io.aws.clients.client_options import get_client_kwargs
from apache_beam.options.pipeline_options import PipelineOptions, S3Options
from boto3.exceptions import Boto3Error
from botocore.config import Config

from ssokse.errors import DataError
from ssokse.store.files import File, Snapshot
from transforms.io.stores.store import (
    CONNECT_SECONDS,
    READ_SECONDS,
    bucket_and_key,
    changed,
    failure,
)

ATTEMPTS = 4
_ONE_REQUEST_BYTES = 1 << 30  # Larger objects go in parts. S3's own limit is 5 GB.
_BROKEN_BODY = errors.ResponseStreamingError, errors.IncompleteReadError, errors.ReadTimeoutError


class S3:
    def __init__(self, options: PipelineOptions) -> None:
        config = Config(
            connect_timeout=CONNECT_SECONDS,
            read_timeout=READ_SECONDS,
            retries={"mode": "standard", "total_max_attempts": ATTEMPTS},
        )
        with _reported("s3://"):
            self.client = boto3.session.Session().client(
                "s3",
                api_version=options.view_as(S3Options).s3_api_version,
                config=config,
                **get_client_kwargs(options, S3Options),
            )

    def stat(self, path: str) -> File:
        with _reported(path):
            found = self.client.head_object(**_address(path))
        return _file(path, found["ContentLength"], found)

    def starting_with(self, prefix: str) -> Iterator[File]:
        bucket, key = bucket_and_key(prefix)
        with _reported(prefix):
            pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=key)
            for page in pages:
                for each in page.get("Contents", ()):
                    yield _file(f"s3://{bucket}/{each['Key']}", each["Size"], each)

    def get(self, path: str) -> Snapshot:
        with _reported(path):
            found, data = self._download(path)
        return Snapshot(_file(path, len(data), found), data)

    def get_range(self, file: File, start: int, end: int) -> bytes:
        span = f"bytes={start}-{end - 1}"
        with _reported(file.path):
            try:
                found, data = self._download(file.path, Range=span, IfMatch=file.version)
            except errors.ClientError as error:
                if _status(error) in (404, 412):
                    raise changed(file) from None
                raise
        # A listing does not tell of the encoding, so the object may have been split already.
        if found.get("ContentEncoding") == "gzip" and not file.path.endswith((".gz", ".gzip")):
            raise DataError(f"{file.path} is stored gzipped; add .gz to its name")
        return data

    def put(self, path: str, stream: IO[bytes], size: int) -> None:
        with _reported(path):
            if size <= _ONE_REQUEST_BYTES:
                self.client.put_object(Body=stream, **_address(path))
            else:
                self.client.upload_fileobj(stream, **_address(path))

    def put_if(self, path: str, data: bytes, version: str | None) -> bool:
        condition = {"IfMatch": version} if version else {"IfNoneMatch": "*"}
        with _reported(path):
            try:
                self.client.put_object(Body=data, **_address(path), **condition)
            except errors.ClientError as error:
                if _status(error) in (404, 409, 412):  # Deleted, being written, or replaced.
                    return False
                if _status(error) != 501:
                    raise
                # Some other makers' stores have no preconditions, which leaves a short race.
                if version != next((f.version for f in self.starting_with(path)), None):
                    return False
                self.client.put_object(Body=data, **_address(path))
        return True

    def copy(self, source: File, target: str) -> None:
        with _reported(source.path):
            if source.size <= _ONE_REQUEST_BYTES:
                self.client.copy_object(CopySource=_address(source.path), **_address(target))
            else:
                self.client.copy(_address(source.path), **_address(target))

    def delete(self, paths: Sequence[str]) -> None:
        bucket = bucket_and_key(paths[0])[0]
        objects = [{"Key": bucket_and_key(path)[1]} for path in paths]
        with _reported(paths[0]):
            result = self.client.delete_objects(Bucket=bucket, Delete={"Objects": objects})
        for refused in result.get("Errors", ()):
            raise failure(f"s3://{bucket}/{refused['Key']}", None, OSError(refused["Message"]))

    def _download(self, path: str, **conditions: str) -> tuple[dict[str, Any], bytes]:
        """boto3 repeats a request that fails, but not one whose body breaks off."""
        attempts_left = ATTEMPTS
        while True:
            found = self.client.get_object(**_address(path), **conditions)
            try:
                return found, found["Body"].read()
            except _BROKEN_BODY:
                attempts_left -= 1
                if not attempts_left:
                    raise


def _address(path: str) -> dict[str, str]:
    bucket, key = bucket_and_key(path)
    return {"Bucket": bucket, "Key": key}


def _file(path: str, size: int, found: dict[str, Any]) -> File:
    return File(path, size, found["LastModified"].timestamp(), found["ETag"], found["ETag"])


def _status(error: Exception) -> int | None:
    response = getattr(error, "response", None) or {}
    status: int | None = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return status


@contextmanager
def _reported(path: str) -> Iterator[None]:
    try:
        yield
    except (errors.ClientError, errors.BotoCoreError, Boto3Error) as error:
        if _status(error) == 404:
            raise FileNotFoundError(errno.ENOENT, "No such object or bucket", path) from None
        raise failure(path, _status(error), error) from error
