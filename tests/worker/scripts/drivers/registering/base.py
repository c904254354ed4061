from dataclasses import dataclass
from typing import ClassVar

from rlparity.api import Settings

KINDS = {}
try:
    from math import no_such_name as root
except ImportError:
    from math import sqrt as root


@dataclass
class Base:
    settings: Settings
    count: ClassVar[int] = 4
    root: int = 1

    def child(self):
        return Child(root(self.count), self.root)


class Child(Base):
    pass


KINDS["base"] = Base
