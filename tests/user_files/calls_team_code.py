import team_code

import rlparity


@rlparity.target()
def loss(batch):
    return team_code.total(batch.logp, batch.mask)
