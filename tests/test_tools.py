import subprocess
import sys

from tests.helpers import ROOT, read_json


def test_the_gpu_check_runs_all_its_logic_on_a_cpu(tmp_path):
    command = [sys.executable, ROOT / "tools" / "gpu_check.py", "--device", "cpu", "--tiny"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    found = read_json(tmp_path / "gpu_check.json")
    assert "passed" in found["tests"] and found["search"]["backend"] in ("faiss-cpu", "torch")
    for way in ("conventional", "blocking", "async"):
        assert found[way]["images_per_second"] > 0 and 0 < found[way]["busy_share"] <= 1
    assert found["refresh_248"]["seconds"] > 0 and found["bare_loops"]["training_over_bare"] > 0
