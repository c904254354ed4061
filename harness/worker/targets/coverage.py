"""What a release registers and offers, set against the targets."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from rlparity.api import Catalogue, Offered, Target
from rlparity.model.targets import Coverage, TargetInfo

Working: TypeAlias = Mapping[str, tuple[TargetInfo, Target]]


def of_registered(catalogue: Catalogue, working: Working) -> list[Coverage]:
    return [
        _covered(
            name,
            [info for info, target in working.values() if name in target.covers],
            catalogue.left_out.get(name, "the adapter has no working target for it"),
        )
        for name in catalogue.registered
    ]


def of_settings(catalogue: Catalogue, working: Working) -> list[Coverage]:
    """And then the paths that the adapter says it does not run."""
    by_key: dict[str, list[Offered]] = defaultdict(list)
    for each in catalogue.settings({id: target for id, (_, target) in working.items()}):
        by_key[each.key].append(each)
    paths = (Coverage(name=k, level="none", reason=why) for k, why in catalogue.not_run.items())
    return [
        *(
            _of_a_setting(key, offers, working, catalogue.left_out)
            for key, offers in by_key.items()
        ),
        *paths,
    ]


def _of_a_setting(
    key: str, offers: list[Offered], working: Working, reasons: Mapping[str, str]
) -> Coverage:
    having = [
        (info, target, each.name)
        for id, (info, target) in working.items()
        for each in offers
        if f"{id}/".startswith(tuple(f"{start}/" for start in each.targets))
    ]
    varying = {info.id: info for info, target, name in having if _varies(target, name)}
    is_read = any(name in target.options for _, target, name in having)
    why = "only its default is run" if is_read else "no target has this setting"
    if reason := reasons.get(key) or reasons.get(offers[0].name):
        why = f"{why}: {reason}"
    return _covered(key, list(varying.values()), why)


def _varies(target: Target, name: str) -> bool:
    if name in target.requires or any(name in claim.requires for claim in target.claims.values()):
        return True
    return name in target.options and bool(target.options[name].values)


def _covered(name: str, covering: Sequence[TargetInfo], why_not: str) -> Coverage:
    ids, claims = [info.id for info in covering], [c for info in covering for c in info.claims]
    if any(claim.reference and not claim.metric for claim in claims):
        return Coverage(name=name, level="reference", targets=ids)
    if covering:
        return Coverage(name=name, level="laws", targets=ids, reason=claims[0].basis)
    return Coverage(name=name, level="none", reason=why_not)
