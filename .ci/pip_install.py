"""`pip install`, with a pinned torch as a CPU build wherever one is offered.

On Linux, the index's own torch brings several GB of CUDA packages that no check uses.
"""

import subprocess
import sys

PIP = [sys.executable, "-I", "-m", "pip", "install"]
UV = [sys.executable, "-I", "-m", "uv", "pip", "install", "--python", sys.executable]


def succeeds(*command):
    return subprocess.run(command, capture_output=True).returncode == 0


def install_cpu_build(pin):
    """From wherever pip is set to look, or else from PyTorch's own index, which uv knows."""
    return succeeds(*PIP, f"{pin}+cpu") or (
        succeeds(*PIP, "uv") and succeeds(*UV, "--no-config", "--torch-backend", "cpu", pin)
    )


if __name__ == "__main__":
    for pin in (each for each in sys.argv[1:] if each.startswith("torch==")):
        if sys.platform == "linux" and not install_cpu_build(pin):
            print(f"No CPU build of {pin} is offered here; installing the usual one.", flush=True)
    sys.exit(subprocess.run([*PIP, *sys.argv[1:]]).returncode)
