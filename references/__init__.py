"""Float64 statements of published formulas. A reference's fields are its conventions.

The names here are public. Other references in this package serve the built-in adapters.
"""

from rlparity.references.advantages.group_relative import GRPOAdvantage, RLOOAdvantage
from rlparity.references.advantages.normalisers import Whitened
from rlparity.references.advantages.returns import GAE, DiscountedReturn
from rlparity.references.core.combinators import Scaled, Sum
from rlparity.references.core.reference import Reference, TokenLoss, from_code
from rlparity.references.core.tokens import Expected, Tokens
from rlparity.references.policy.cispo import CISPO
from rlparity.references.policy.dppo import DPPO
from rlparity.references.policy.ppo import PPO
from rlparity.references.policy.reinforce import Reinforce
from rlparity.references.policy.sapo import SAPO
from rlparity.references.policy.sequence import GMPO, GSPO, GSPOToken
from rlparity.references.preference.dpo import DPO, IPO
from rlparity.references.regularisers.entropy import Entropy
from rlparity.references.regularisers.kl import KL, ExactKL
from rlparity.references.supervised.cloning import BehaviourCloning
from rlparity.references.supervised.critic import ValueLoss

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
    "from_code",
]
