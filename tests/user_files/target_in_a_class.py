import rlparity


class TestIn:
    @rlparity.target()
    def loss(self, batch): ...
