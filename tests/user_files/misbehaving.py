import os
import sys

import rlparity


@rlparity.target()
def raises(batch):
    raise KeyError("absent")


@rlparity.target()
def exits(batch):
    sys.exit(0)


@rlparity.target()
def killed(batch):
    os.kill(os.getpid(), 9)


@rlparity.target()
def text(batch):
    return "a loss"


@rlparity.target()
def shape(batch):
    return batch.logp.new_zeros(97, 3, 2)


@rlparity.target()
def prints(batch):
    import neighbour

    print(neighbour.NOISE)
    os.write(1, b"noise")
    return batch.logp[batch.mask].sum()
