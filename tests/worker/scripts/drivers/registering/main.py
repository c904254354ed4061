def run():
    from rlparity.adapters.registering.base import KINDS

    return vars(KINDS["base"]({}, 2).child())
