"""A value that the framework only rejects once it comes to compute with it."""

import re
from collections.abc import Mapping
from contextlib import suppress

from rlparity.model.witness import Settings
from rlparity.worker.cases.schedule import fixed_recipes
from rlparity.worker.rule.trial import Examiner
from rlparity.worker.search.fault import fewest
from rlparity.worker.sides.side import AdapterError
from rlparity.worker.targets.listing import spelled
from rlparity.worker.targets.subject import Subject

TRIED = 3
_LOOKS_PLAIN = r"(?i)true|false|[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?"


def quoted_setting(subject: Subject, settings: Settings) -> str | None:
    """One that is text, where the target takes only numbers or switches."""
    for name, value in subject.overrides(settings).items():
        option = subject.target.options[name]
        known = [each for each in (option.default, *option.values) if each is not None]
        takes_text = not known or any(isinstance(each, str) for each in known)
        if isinstance(value, str) and not takes_text and re.fullmatch(_LOOKS_PLAIN, value.strip()):
            return name
    return None


def refusal(examiner: Examiner, own: Settings, keys: Mapping[str, str]) -> str | None:
    """It raises on every ordinary case, for a value that nothing says it should take."""
    subject, recipes = examiner.subject, fixed_recipes(examiner.subject)[:TRIED]

    def raised(settings: Settings, index: int = 0) -> str | None:
        with suppress(AdapterError):
            return examiner.kept_trial(recipes[index], settings).base.raised
        return None

    if not own or not all(raised(own, index) for index in range(len(recipes))):
        return None
    message = raised(own)
    needed = fewest(own, lambda fewer: raised(fewer) == message)
    if not _is_the_users_mistake(subject, needed, str(message)):
        return None
    named = spelled({keys.get(name, name): value for name, value in needed.items()})
    return f"with {named}, it raises {message}"


def _is_the_users_mistake(subject: Subject, needed: Settings, message: str) -> bool:
    """A documented value that raises is a finding, and so is a crash at an ordinary number."""
    options = subject.target.options
    new = [value for name, value in needed.items() if value not in options[name].values]
    on_purpose = message.startswith(("ValueError", "AssertionError"))
    return any(isinstance(x, str) for x in new) or (on_purpose and bool(new or len(needed) > 1))
