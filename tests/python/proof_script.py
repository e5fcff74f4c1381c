import json
import subprocess
import sys

from harness import ROOT


def prove(module, device, before=""):
    """Runs the doctor's proof of a framework in this Python."""
    script = str(ROOT / "python/doctor_proof.py")
    source = f"import runpy\n{before}\nrunpy.run_path({script!r}, run_name='__main__')"
    result = subprocess.run(
        [sys.executable, "-B", "-c", source, module, device], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.partition("covey-proof:")[2])
