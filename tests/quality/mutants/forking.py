"""Runs a mutant in a forked process: nothing is imported again, and nothing it does is kept."""

import gc
import os
import signal
import traceback
from multiprocessing import Pipe

from rlparity.worker.targets.listing import brief


class Crashed(Exception):
    pass


def allow(cpu_seconds):
    """From now on. The forked process is killed if it needs longer."""
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)


def in_a_fork(work):
    reading, writing = Pipe(duplex=False)
    gc.freeze()  # or the child's first collection copies every page
    if (child := os.fork()) == 0:
        try:
            allow(120)
            writing.send((work(), None))
        except BaseException as error:
            traceback.print_exc()
            writing.send((None, brief(error)))
        finally:
            os._exit(0)
    writing.close()
    try:
        with reading:
            answer, error = reading.recv()
    except EOFError:
        raise Crashed("it hangs, or kills its process") from None
    finally:
        os.waitpid(child, 0)
    if error:
        raise Crashed(f"the check itself failed: {error}")
    return answer
