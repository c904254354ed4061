"""Float64 statements of published formulas. A reference's fields are its conventions.

The names here are public. Other references in this package serve the built-in adapters.
"""

from rlparity.references.base import Reference, TokenLoss
from rlparity.references.combined import Scaled, Sum, Whitened
from rlparity.references.divergence import KL, Entropy, ExactKL
from rlparity.references.groups import GRPOAdvantage, RLOOAdvantage
from rlparity.references.policy import CISPO, DPPO, PPO, SAPO, Reinforce
from rlparity.references.preference import DPO, IPO
from rlparity.references.returns import GAE, DiscountedReturn
from rlparity.references.sequence import GMPO, GSPO, GSPOToken
from rlparity.references.supervised import BehaviourCloning, ValueLoss
from rlparity.references.tokens import Expected, Tokens

__all__ = [
    "CISPO",
    "DPO",
    "DPPO",
    "GAE",
    "GMPO",
    "GSPO",
    "IPO",
    "KL",
    "PPO",
    "SAPO",
    "BehaviourCloning",
    "DiscountedReturn",
    "Entropy",
    "ExactKL",
    "Expected",
    "GRPOAdvantage",
    "GSPOToken",
    "RLOOAdvantage",
    "Reference",
    "Reinforce",
    "Scaled",
    "Sum",
    "TokenLoss",
    "Tokens",
    "ValueLoss",
    "Whitened",
]
