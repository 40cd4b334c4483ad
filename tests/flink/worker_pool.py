"""A pool of Python workers for Beam's EXTERNAL environment: `python worker_pool.py PORT`.

It starts workers as the boot program of Beam's container does. Beam's own pool will not do: it
listens on every interface, hands the pipeline's options to no worker unless it has that program,
and confuses the workers of two TaskManagers, which number them alike.
"""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
from apache_beam.portability.api import (
    beam_fn_api_pb2,
    beam_fn_api_pb2_grpc,
    beam_provision_api_pb2,
    beam_provision_api_pb2_grpc,
)
from google.protobuf import json_format


class Pool(beam_fn_api_pb2_grpc.BeamFnExternalWorkerPoolServicer):
    def StartWorker(self, request, context):
        with grpc.insecure_channel(request.provision_endpoint.url) as channel:
            job = beam_provision_api_pb2_grpc.ProvisionServiceStub(channel).GetProvisionInfo(
                beam_provision_api_pb2.GetProvisionInfoRequest(),
                metadata=[("worker_id", request.worker_id)],
            )
        options = json_format.MessageToJson(job.info.pipeline_options, indent=None)
        os.write(sys.stdout.fileno(), f"started {options}\n".encode())
        worker = subprocess.Popen(
            [sys.executable, "-m", "apache_beam.runners.worker.sdk_worker_main"],
            env={
                **os.environ,
                "WORKER_ID": request.worker_id,
                "PIPELINE_OPTIONS": options,
                "CONTROL_API_SERVICE_DESCRIPTOR": f'url: "{request.control_endpoint.url}"',
            },
        )
        threading.Thread(target=worker.wait, daemon=True).start()
        return beam_fn_api_pb2.StartWorkerResponse()

    def StopWorker(self, request, context):
        # A worker ends by itself when its TaskManager hangs up.
        return beam_fn_api_pb2.StopWorkerResponse()


if __name__ == "__main__":
    server = grpc.server(ThreadPoolExecutor())
    beam_fn_api_pb2_grpc.add_BeamFnExternalWorkerPoolServicer_to_server(Pool(), server)
    server.add_insecure_port(f"127.0.0.1:{sys.argv[1]}")
    server.start()
    server.wait_for_termination()
