"""The calls that got no verdict, so that what never ran is named."""

from rlparity.model.witness import Setting, Settings
from rlparity.worker.targets.listing import spelled


class Declines:
    def __init__(self) -> None:
        self._reasons: dict[str, None] = {}
        self._by_setting: dict[tuple[str, Setting], str] = {}
        self._answered: set[tuple[str, Setting]] = set()
        self._any_answer = False

    def note(self, changed: Settings, reason: str | None) -> None:
        """Of every call. `reason` is None if it was answered."""
        if reason is None:
            self._any_answer = True
            self._answered.update(changed.items())
        else:
            self._reasons[reason] = None
            self._by_setting |= dict.fromkeys(changed.items(), reason)

    def why_nothing_ran(self) -> str | None:
        return None if self._any_answer else next(iter(self._reasons), None)

    def left_out(self, is_step: bool) -> list[str]:
        """Each setting with which nothing ran, and other cases unless a trainer bars them."""
        missed = {k: why for k, why in self._by_setting.items() if k not in self._answered}
        others = () if is_step else (why for why in self._reasons if why not in missed.values())
        return [
            *(f"{spelled({name: value})}: {why}" for (name, value), why in missed.items()),
            *(f"some cases: {why}" for why in others),
        ]
