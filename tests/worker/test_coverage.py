"""A setting that no target varies is listed as not checked, whatever its name."""

from rlparity.adapters.declaring import in_signatures
from rlparity.api import Catalogue, Option, Target
from rlparity.model.targets import ClaimInfo, TargetInfo
from rlparity.worker.targets.coverage import of_settings


def loss(batch, clip=0.2, eps=1e-8, mode=None, added_later=None): ...


def test_each_setting_is_varied_or_says_why_not():
    options = {"clip": Option(0.2, [0.1]), "eps": Option(1e-8)}
    claims = [ClaimInfo(output="loss", reference="PPO()")]
    info = TargetInfo(id="some/loss", upstream="some", version="1", claims=claims)
    working = {info.id: (info, Target(run=loss, options=options, location=loss))}
    left_out = {"eps": "it is below rounding", "loss(mode)": "it is unread", "mode": "another's"}
    why = {"left_out": left_out, "not_run": {"a path": "it needs a GPU"}}
    catalogue = Catalogue(targets={}, settings=in_signatures, **why)
    assert [(each.name, each.level, each.reason) for each in of_settings(catalogue, working)] == [
        ("loss(clip)", "reference", None),
        ("loss(eps)", "none", "only its default is run: it is below rounding"),
        ("loss(mode)", "none", "no target has this setting: it is unread"),
        ("loss(added_later)", "none", "no target has this setting"),
        ("a path", "none", "it needs a GPU"),
    ]
