"""Keeping credentials out of everything that is printed or written."""

import os
import re
from urllib.parse import unquote

HIDDEN = "***"
SHORTEST = 8
"""A shorter secret is hidden inside a URL only: elsewhere it could be any word."""
# `git@` is everyone's user name over ssh.
_USERINFO = re.compile(r"""://(?!git@)([^\s/"\\]+)@""")
_QUERY = re.compile(
    r"""([?&;][\w-]{0,30}(?:token|key|sig|signature|secret|password)=)[^\s&#"'\\<)]+""", re.I
)
_SECRET_VARIABLE = re.compile(r"(^|_)(TOKEN|PASSWORD|SECRET|API_KEY|ACCESS_KEY)$")
_remembered: set[str] = set()


def remember(url: str) -> None:
    """So that its password or token is hidden wherever else it turns up."""
    _remembered.update(_secrets_in(url))


def redacted(text: str) -> str:
    for secret in sorted(_remembered, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    return _QUERY.sub(rf"\1{HIDDEN}", _USERINFO.sub(f"://{HIDDEN}@", text))


def without_credentials(url: str) -> str:
    return _USERINFO.sub("://", url) if url.startswith(("http", "git+http")) else url


def remember_environment() -> None:
    for name, value in os.environ.items():
        if _SECRET_VARIABLE.search(name):
            _remembered.update(filter(_is_telling, [value]))
        for word in value.split():
            remember(word)


def _secrets_in(url: str) -> set[str]:
    # Up to the last @, since people do not escape a / or an @ in a password.
    found = re.search(r"https?://(?:[^\s/:@]*:(?!\d+(?:/|$))(\S+)|([^\s/:]+))@", url)
    secret = (found[1] or found[2]) if found else ""
    return set(filter(_is_telling, [secret, unquote(secret)]))


def _is_telling(secret: str) -> bool:
    """A word or a number may be part of a result too, and replacing it would spoil that."""
    is_plain = re.fullmatch(r"[a-z_]{1,15}|[\d.]+", secret)
    return len(secret) >= SHORTEST and not is_plain
