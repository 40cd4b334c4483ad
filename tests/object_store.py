"""A local folder, an S3 bucket and a Cloud Storage bucket on loopback, behind one interface.

Each emulator stands behind a proxy that counts requests, and can delay or fail them.
"""

import atexit
import http.client
import json
import logging
import os
import socket
import threading
import time
import uuid
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from unittest import mock
from urllib.parse import parse_qs, quote, unquote, urlsplit

import boto3
from botocore.loaders import create_loader
from gcp_storage_emulator.server import create_server
from google.cloud import storage
from moto.server import ThreadedMotoServer

LOOPBACK = "127.0.0.1"
# Every command makes a client, and each would parse megabytes of Amazon's API descriptions again.
_shared_loader = cache(create_loader)


class Request(NamedTuple):
    method: str
    target: str
    fetched: int  # Bytes in the reply's body.
    started: float


class Proxy(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, port):
        super().__init__((LOOPBACK, 0), _Forward)
        self.port, self.url = port, f"http://{LOOPBACK}:{self.server_port}"
        self.requests, self.latency, self.one_at_a_time = [], 0.0, threading.Lock()
        # Given a request's method and target: None, a status to fail with, or "cut".
        self.fault = lambda method, target: None

    def ask(self, method, target, body=None, headers=()):
        connection = http.client.HTTPConnection(LOOPBACK, self.port)
        connection.request(method, target, body, dict(headers))
        with connection.getresponse() as reply:
            return reply.status, reply.getheaders(), reply.read()


class _Forward(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        proxy = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        started = time.monotonic()
        time.sleep(proxy.latency)
        fault = proxy.fault(self.command, unquote(self.path))
        with proxy.one_at_a_time:
            if isinstance(fault, int) or not self.has_wanted_generation(body):
                status, headers, reply = fault or 412, [], b""
            else:
                sent = {k: v for k, v in self.headers.items() if k.lower() != "expect"}
                status, headers, reply = proxy.ask(self.command, self.path, body, sent)
            proxy.requests.append(Request(self.command, unquote(self.path), len(reply), started))
        self.send_response_only(status)
        for name, value in headers or [("Content-Length", "0")]:
            if name.lower() != "connection":
                self.send_header(name, value)
        self.end_headers()
        self.close_connection = fault == "cut"
        self.wfile.write(reply[: len(reply) // 2] if fault == "cut" else reply)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward

    def has_wanted_generation(self, body):
        """The Cloud Storage emulator has no preconditions, so they are kept here."""
        url = urlsplit(self.path)
        wanted = parse_qs(url.query).get("ifGenerationMatch")
        if not wanted:
            return True
        path = url.path[url.path.index("/storage/v1") :]
        if self.command == "POST":  # An upload, whose first part names the object.
            path += "/" + quote(json.loads(body.split(b"\r\n")[3])["name"], safe="")
        status, _, found = self.server.ask("GET", path)
        return wanted == [json.loads(found)["generation"] if status == 200 else "0"]

    def log_message(self, *_):
        pass


@dataclass(frozen=True)
class Disk:
    url: str
    flags = ()

    def put(self, key, data):
        Path(self.url, key).parent.mkdir(parents=True, exist_ok=True)
        Path(self.url, key).write_bytes(data)

    def get(self, key):
        return Path(self.url, key).read_bytes()

    def names(self):
        found = (path for path in Path(self.url).rglob("*") if path.is_file())
        return [str(path.relative_to(self.url)) for path in found if path.name != ".lock"]


@dataclass(frozen=True)
class _Bucket:
    bucket: str
    client: object  # To look at the bucket without going through ssokse.
    proxy: Proxy
    environment: dict
    flags: list = field(default_factory=list)


class S3(_Bucket):
    @property
    def url(self):
        return f"s3://{self.bucket}"

    def put(self, key, data, encoding=None):
        extra = {"ContentEncoding": encoding} if encoding else {}
        self.client.put_object(Bucket=self.bucket, Key=key, Body=data, **extra)

    def get(self, key):
        return self.client.get_object(Bucket=self.bucket, Key=key)["Body"].read()

    def names(self):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket)
        return [item["Key"] for page in pages for item in page.get("Contents", ())]


class CloudStorage(_Bucket):
    @property
    def url(self):
        return f"gs://{self.bucket}"

    def put(self, key, data, encoding=None):
        blob = self.client.bucket(self.bucket).blob(key)
        blob.content_encoding = encoding
        blob.upload_from_string(data)

    def get(self, key):
        return self.client.bucket(self.bucket).blob(key).download_as_bytes()

    def names(self):
        return [blob.name for blob in self.client.list_blobs(self.bucket)]


@contextmanager
def _proxy(port):
    with Proxy(port) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()


@cache
def _moto_port():
    """One emulator serves the whole process, as each takes a while to set up its routes."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer(LOOPBACK, port=0, verbose=False)
    server.start()
    atexit.register(server.stop)
    return server.get_host_and_port()[1]


@contextmanager
def object_store():
    """Yield an empty S3 bucket. Its environment is in force meanwhile."""
    port = _moto_port()
    environment = {
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        # Code that misses the flags passes the proxy by, but must still not reach Amazon.
        "AWS_ENDPOINT_URL": f"http://{LOOPBACK}:{port}",
    }
    with (
        _proxy(port) as proxy,
        mock.patch.dict(os.environ, environment),
        mock.patch("botocore.session.create_loader", _shared_loader),
    ):
        client = boto3.session.Session().client("s3")
        bucket = f"test-{uuid.uuid4().hex}"
        client.create_bucket(Bucket=bucket)
        yield S3(bucket, client, proxy, environment, [f"--s3_endpoint_url={proxy.url}"])


@contextmanager
def cloud_storage():
    """Yield an empty Cloud Storage bucket. No credentials are looked up meanwhile."""
    with socket.create_server((LOOPBACK, 0)) as probe:  # The emulator does not tell its port.
        port = probe.getsockname()[1]
    server = create_server(LOOPBACK, port, in_memory=True, default_bucket="test")
    with server, _proxy(port) as proxy:
        environment = {"STORAGE_EMULATOR_HOST": proxy.url, "NO_GCE_CHECK": "true"}
        with mock.patch.dict(os.environ, environment):
            client = storage.Client.create_anonymous_client()
            yield CloudStorage("test", client, proxy, environment)
