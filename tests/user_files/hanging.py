import os
import subprocess
import time
from pathlib import Path

import rlparity


@rlparity.target()
def sound(batch):
    return batch.logp[batch.mask].sum()


@rlparity.target()
def hangs(batch):
    """Starts a child, and leaves the ids of both processes in the file `pids`."""
    child = subprocess.Popen(["sleep", "600"])
    Path("pids.part").write_text(f"{os.getpid()} {child.pid}")
    os.rename("pids.part", "pids")
    time.sleep(600)
