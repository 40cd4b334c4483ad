"""A real Flink cluster on loopback: a JobManager, two TaskManagers and a pool of Python workers."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

HERE = Path(__file__).resolve().parent
JARS = HERE.parents[1] / ".cache" / "flink"
JOB_SERVER = JARS / "job-server.jar"
SLOTS = 2  # Of each TaskManager.
LOOPBACK = "127.0.0.1"
LOOPBACK_PREFIXES = ("127.0.0.1:", "[::1]:", "[::ffff:127.0.0.1]:")

# Every JVM here is short-lived, so start-up time matters more than peak speed.
JVM_FLAGS = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Djava.net.preferIPv4Stack=true"]

# Flink's own config.yaml passes these, among others, in env.java.opts.all.
OPENED = [f"--add-opens=java.base/java.{name}=ALL-UNNAMED" for name in ("lang", "util")]

# Beam carries the clouds' client libraries, which would ask a metadata server for credentials.
NO_CLOUD_LOOKUPS = {"NO_GCE_CHECK": "true", "AWS_EC2_METADATA_DISABLED": "true"}

SETTINGS = {
    "jobmanager.rpc.address": LOOPBACK,
    "jobmanager.bind-host": LOOPBACK,
    "rest.address": LOOPBACK,
    "rest.bind-address": LOOPBACK,
    "taskmanager.host": LOOPBACK,
    "taskmanager.bind-host": LOOPBACK,
    "taskmanager.numberOfTaskSlots": SLOTS,
    # Flink's start scripts would work these out.
    "taskmanager.cpu.cores": 1,
    "taskmanager.memory.task.heap.size": "512m",
    "taskmanager.memory.task.off-heap.size": "128m",
    "taskmanager.memory.framework.heap.size": "128m",
    "taskmanager.memory.framework.off-heap.size": "128m",
    "taskmanager.memory.managed.size": "256m",
    "taskmanager.memory.network.min": "128m",
    "taskmanager.memory.network.max": "128m",
    "taskmanager.memory.jvm-metaspace.size": "512m",
    "taskmanager.memory.jvm-overhead.min": "192m",
    "taskmanager.memory.jvm-overhead.max": "192m",
    # A dead TaskManager is noticed after two failed heartbeats.
    "heartbeat.interval": "1s",
    "metrics.fetcher.update-interval": "200ms",
    "web.refresh-interval": "200ms",
}

LOGGING = """\
rootLogger.level = INFO
rootLogger.appenderRef.console.ref = console
appender.console.type = Console
appender.console.name = console
appender.console.layout.type = PatternLayout
appender.console.layout.pattern = %d{HH:mm:ss} %p %c{1} %m%n
"""


class Cluster:
    """Runs for the length of a `with` block. Logs are kept in `folder`."""

    def __init__(self, folder, program):
        self.program = program  # The installed ssokse, whose environment the workers use.
        self.folder = folder
        self._rest_port, self._rpc_port, self._pool_port = _free_ports(3)
        self._processes = {}
        self._task_managers = []

    def __enter__(self):
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for name in list(self._processes):
            self._kill(name)

    @property
    def flags(self):
        """What to append to a command to run it here."""
        return [
            "--runner=FlinkRunner",
            f"--flink_master={LOOPBACK}:{self._rest_port}",
            f"--flink_job_server_jar={JOB_SERVER}",
            "--environment_type=EXTERNAL",
            f"--environment_config={LOOPBACK}:{self._pool_port}",
        ]

    def get(self, path):
        """Ask Flink's REST API."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{LOOPBACK}:{self._rest_port}{path}", timeout=30) as response:
            return json.load(response)

    def jobs(self):
        """The ids of all jobs so far, oldest first."""
        jobs = self.get("/jobs/overview")["jobs"]
        return [job["jid"] for job in sorted(jobs, key=lambda job: job["start-time"])]

    def records_by_task_manager(self, step, job=None):
        """How many elements each TaskManager took into the stages that hold the Beam step `step`.

        Idle TaskManagers are left out. `job` defaults to the latest.
        """
        job = job or self.jobs()[-1]
        stages = self.get(f"/jobs/{job}")["vertices"]
        chosen = [stage for stage in stages if step in stage["name"]]
        if stages and not chosen:
            raise LookupError(f"no stage holds {step!r}: {[stage['name'] for stage in stages]}")
        records = {}
        for stage in chosen:
            for task in self.get(f"/jobs/{job}/vertices/{stage['id']}")["subtasks"]:
                if count := task["metrics"]["read-records"]:
                    name = task["taskmanager-id"]
                    records[name] = records.get(name, 0) + count
        return records

    def started_workers(self):
        """The options that each Python worker so far was started with."""
        lines = (self.folder / "workers.log").read_text().splitlines()
        return [
            json.loads(line[len("started ") :]) for line in lines if line.startswith("started ")
        ]

    def wait_for_state(self, state):
        """Wait until the latest job is in `state`."""
        job = self.jobs()[-1]
        self._wait(lambda: self.get(f"/jobs/{job}")["state"] == state, f"a job to be {state}", 60)

    def restarts(self, job=None):
        """How many failures the job met. `job` defaults to the latest."""
        failures = self.get(f"/jobs/{job or self.jobs()[-1]}/exceptions")
        return len(failures["exceptionHistory"]["entries"])

    def wait_until_working(self, step, also=lambda: True):
        """Wait until both TaskManagers hold elements for `step` in a running job, and `also()`.

        Flink counts an element when it hands it to Python, so use `also` to wait for real output.
        """
        earlier = set(self.jobs()) - set(self._running())

        def working():
            running = self._running()
            if set(self.jobs()) - earlier and not running:
                states = {job["status"] for job in self.get("/jobs")["jobs"]}
                if states <= {"FINISHED", "FAILED", "CANCELED"}:
                    raise RuntimeError(f"the job ended before it was seen at work in {step!r}")
            busy = any(len(self.records_by_task_manager(step, job)) == 2 for job in running)
            return busy and also()

        self._wait(working, f"a job at work in {step!r}")

    def kill_task_manager(self):
        """Kill a TaskManager without warning and start another, as Kubernetes would."""
        self._kill(self._task_managers[-1])
        self._start_task_manager()

    def listening(self):
        """The addresses on which the cluster's processes listen."""
        table = subprocess.run(["ss", "-Hltnp"], capture_output=True, text=True, check=True).stdout
        ours = {process.pid for process in self._processes.values()}
        return [
            row.split()[3]
            for row in table.splitlines()
            if ours & {int(pid) for pid in re.findall(r"pid=(\d+)", row)}
        ]

    def _start(self):
        for program in ("java", "ss"):
            if not shutil.which(program):
                raise RuntimeError(f"the Flink tests need {program} on the PATH")
        if not JOB_SERVER.exists() or not any(JARS.glob("lib/flink-dist-*.jar")):
            raise RuntimeError("Flink's jars are missing: run `make flink-jars`")

        (self.folder / "empty").mkdir(parents=True)
        settings = SETTINGS | {
            "rest.port": self._rest_port,
            "jobmanager.rpc.port": self._rpc_port,
            "io.tmp.dirs": self.folder / "tmp",
        }
        (self.folder / "tmp").mkdir()
        (self.folder / "config.yaml").write_text(
            "".join(f"{key}: {value}\n" for key, value in settings.items())
        )
        (self.folder / "log4j.properties").write_text(LOGGING)

        self._java("jobmanager", "entrypoint.StandaloneSessionClusterEntrypoint")
        self._start_task_manager()
        self._start_task_manager()
        python = self.program.with_name("python")
        self._spawn("workers", [python, HERE / "worker_pool.py", str(self._pool_port)])
        self._wait(self._ready, "the cluster to start")
        if exposed := [a for a in self.listening() if not a.startswith(LOOPBACK_PREFIXES)]:
            raise RuntimeError(f"the cluster listens beyond loopback: {exposed}")

    def _ready(self):
        try:
            socket.create_connection((LOOPBACK, self._pool_port)).close()
            return self.get("/overview")["slots-available"] == 2 * SLOTS
        except OSError:
            return False

    def _running(self):
        return [job["id"] for job in self.get("/jobs")["jobs"] if job["status"] == "RUNNING"]

    def _start_task_manager(self):
        name = f"taskmanager-{len(self._task_managers) + 1}"
        self._task_managers.append(name)
        self._java(name, "taskexecutor.TaskManagerRunner", f"-Dtaskmanager.resource-id={name}")

    def _java(self, name, main_class, *arguments):
        command = [
            *("java", "-Xmx1g", *JVM_FLAGS, *OPENED, "-cp", JARS / "lib" / "*"),
            f"-Djava.io.tmpdir={self.folder / 'tmp'}",
            f"-Dlog4j.configurationFile={self.folder / 'log4j.properties'}",
            *(f"org.apache.flink.runtime.{main_class}", "--configDir", self.folder, *arguments),
        ]
        self._spawn(name, command)

    def _spawn(self, name, command):
        # Workers must find the package where it is installed, not through the caller's path.
        environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        environment |= NO_CLOUD_LOOKUPS
        with open(self.folder / f"{name}.log", "wb") as log:
            self._processes[name] = subprocess.Popen(
                command,
                cwd=self.folder / "empty",
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _kill(self, name):
        process = self._processes.pop(name)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # The pool's group includes its workers.
        process.wait()

    def _wait(self, condition, what, seconds=240):
        deadline = time.monotonic() + seconds
        while not condition():
            for name, process in self._processes.items():
                if process.poll() is not None:
                    log = (self.folder / f"{name}.log").read_text(errors="replace")
                    raise RuntimeError(f"{name} stopped:\n{log[-3000:]}")
            if time.monotonic() > deadline:
                raise TimeoutError(f"gave up waiting for {what}; logs are in {self.folder}")
            time.sleep(0.2)


def _free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]
