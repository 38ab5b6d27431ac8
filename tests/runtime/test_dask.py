import subprocess
import sys
from pathlib import Path

from support.peers import require


def test_a_kernel_runs_on_a_cluster_of_processes(tmp_path):
    require("distributed")
    example = Path(__file__).parents[2] / "examples" / "dask_cluster.py"
    output = subprocess.check_output([sys.executable, example], cwd=tmp_path, text=True, timeout=120)
    assert "equal to dask's own" in output
