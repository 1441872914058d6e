"""Programs that use the whole public surface run in every release. They and this test never
change: what a release adds gets a program of its own."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

PROGRAMS = sorted(Path(__file__).with_name("programs").glob("*.py"))


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.stem)
def test_it_runs_as_it_did(program, tmp_path):
    # Not tmp_path, because a socket's path has about a hundred bytes at most.
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        # Should anything start Ray, this keeps it from asking cloud metadata addresses.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        own = ("ROLLSCOPE_", "XDG_", "RAY_", "DISPLAY", "WAYLAND_DISPLAY")
        environment = {k: v for k, v in os.environ.items() if not k.startswith(own)} | {
            "HOME": home,
            "OMP_NUM_THREADS": "1",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "ROLLSCOPE_SAMPLE_SECONDS": "0",
            "ROLLSCOPE_STRICT": "1",
            "ROLLSCOPE_URL": f"ipc://{home}/link",
            "ROLLSCOPE_WORKER_URL": "tcp://127.0.0.1:0",
        }
        ended = subprocess.run(
            [sys.executable, program], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
    assert ended.returncode == 0, ended.stderr
