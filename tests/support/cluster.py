"""Running a program on a Ray cluster of its own, which stays on loopback and reports to nobody."""

import os
import tempfile
from pathlib import Path

from support.environments import python_of
from support.package import run_python

START = """
import ray
ray.init(address="local", num_cpus=6, object_store_memory=2**28, include_dashboard=False)
assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
"""


def run_on_cluster(code, *arguments, **options):
    with tempfile.TemporaryDirectory() as home:  # short, as Ray keeps its sockets there
        # Without this file, Ray asks the clouds' metadata addresses where it is running.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        env = {
            "HOME": home,
            "HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache" / "huggingface")),
            "RAY_TMPDIR": home,
            "RAY_worker_niceness": "0",  # or a busy machine starves them
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        return run_python(START + code, *arguments, python=python_of("ray"), env=env, **options)
