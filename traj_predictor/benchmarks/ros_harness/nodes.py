"""Starts the installed nodes and communicates with them over DDS."""

import os
import signal
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import rclpy
import yaml
from ament_index_python.packages import get_package_prefix
from rclpy.client import Client
from rclpy.executors import SingleThreadedExecutor
from rclpy.publisher import Publisher
from rclpy.qos import QoSProfile

from traj_predictor.ros.bringup import NAMESPACE_REMAPPINGS

Value = TypeVar("Value")

_TIMEOUT_SECONDS = 60.0
# Avoids the low ids that robots use, and collisions with concurrent runs on this host.
_DOMAIN_ID = 40 + os.getpid() % 60


class NodeProcess:
    """A subprocess with stdout and stderr redirected to a log file."""

    def __init__(self, command: Sequence[str], log_path: Path) -> None:
        self._log_path = log_path
        with log_path.open("wb") as stream:
            self.popen = subprocess.Popen(command, stdout=stream, stderr=subprocess.STDOUT)

    @property
    def output(self) -> str:
        return self._log_path.read_text(errors="replace")

    def get_cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.popen.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def get_resident_bytes(self) -> int:
        pages = int(Path(f"/proc/{self.popen.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE")

    def stop(self, signal_number: int = signal.SIGINT) -> int:
        self.popen.send_signal(signal_number)
        try:
            return self.popen.wait(_TIMEOUT_SECONDS)
        finally:
            self.popen.kill()


class NodeHarness:
    """A node in a unique namespace, restricted to localhost so that it cannot reach a robot."""

    def __init__(self) -> None:
        os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
        if os.environ.get("ROS_DISTRO") == "humble":
            os.environ["ROS_LOCALHOST_ONLY"] = "1"
        os.environ["ROS_DOMAIN_ID"] = str(_DOMAIN_ID)
        self.namespace = f"/harness_{uuid.uuid4().hex[:8]}"
        self._context = rclpy.Context()
        self._context.init(args=[])
        self.node = rclpy.create_node(
            "harness",
            namespace=self.namespace,
            context=self._context,
            cli_args=_make_remap_arguments(NAMESPACE_REMAPPINGS),
        )
        self.executor = SingleThreadedExecutor(context=self._context)
        self.executor.add_node(self.node)
        self._directory = tempfile.TemporaryDirectory()
        self._processes: list[NodeProcess] = []
        self._clients: dict[str, Client] = {}

    def close(self) -> None:
        with ThreadPoolExecutor() as pool:
            list(pool.map(NodeProcess.stop, self._processes))
        self.node.destroy_node()
        self._context.try_shutdown()
        self._directory.cleanup()

    def start_process(self, command: Sequence[str]) -> NodeProcess:
        log_path = Path(self._directory.name, f"{len(self._processes)}.log")
        self._processes.append(NodeProcess(command, log_path))
        return self._processes[-1]

    def start_node(
        self,
        executable: str | Sequence[str],
        parameters: Mapping[str, Any] | None = None,
        *,
        files: Sequence[str] = (),
        namespace: str = "",
        remappings: Sequence[tuple[str, str]] = NAMESPACE_REMAPPINGS,
    ) -> NodeProcess:
        """Start a node of this package by name, or any command that accepts --ros-args."""
        if isinstance(executable, str):
            executable = [f"{get_package_prefix('traj_predictor')}/lib/traj_predictor/{executable}"]
        if parameters:
            file = self.write_parameter_file({"/**": {"ros__parameters": dict(parameters)}})
            files = [*files, file]
        namespace_remapping = ("__ns", f"{self.namespace}/{namespace}".rstrip("/"))
        command = [
            *executable,
            *_make_remap_arguments([namespace_remapping, *remappings]),
            "--disable-external-lib-logs",
        ]
        for name in files:
            command += ["--params-file", name]
        return self.start_process(command)

    def write_parameter_file(self, content: Mapping[str, Any]) -> str:
        """Write `content` as YAML into the temporary directory, and return the path."""
        path = Path(self._directory.name, f"{uuid.uuid4().hex}.yaml")
        path.write_text(yaml.safe_dump(dict(content)))
        return str(path)

    def subscribe(self, interface_type: Any, topic: str, qos: QoSProfile | int = 1000) -> list[Any]:
        """Return a list to which the topic's messages are appended during `wait_until`."""
        messages: list[Any] = []
        self.node.create_subscription(
            interface_type, topic, lambda message: messages.append(message), qos
        )
        return messages

    def connect_publisher(
        self, interface_type: Any, topic: str, qos: QoSProfile | int = 100
    ) -> Publisher:
        """Create a publisher and wait until it has a subscriber."""
        publisher = self.node.create_publisher(interface_type, topic, qos)
        self.wait_until(publisher.get_subscription_count)
        return publisher

    def call_service(self, interface_type: Any, service: str, **request: Any) -> Any:
        # Reuse clients: a server drops its response if it has not yet discovered the client's
        # reader.
        if service not in self._clients:
            self._clients[service] = self.node.create_client(interface_type, service)
        client = self._clients[service]
        self.wait_until(client.service_is_ready)
        future = client.call_async(interface_type.Request(**request))
        self.wait_until(future.done)
        return future.result()

    def wait_until(
        self, condition: Callable[[], Value], timeout: float = _TIMEOUT_SECONDS
    ) -> Value:
        """Spin until `condition()` is truthy and return its value, or raise `TimeoutError`."""
        deadline = time.monotonic() + timeout
        while not (value := condition()):
            if time.monotonic() > deadline:
                logs = "".join(process.output for process in self._processes)
                raise TimeoutError(f"timed out after {timeout:g} s; process output:\n{logs}")
            self.executor.spin_once(0.02)
        return value


def _make_remap_arguments(remappings: Sequence[tuple[str, str]]) -> list[str]:
    return [
        "--ros-args",
        *(argument for old, new in remappings for argument in ("-r", f"{old}:={new}")),
    ]
