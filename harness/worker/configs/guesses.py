"""Arguments that a script would only know by running something."""

import re
from dataclasses import replace

from rlparity.configs import Refused, Resolved, RunReader
from rlparity.model.training_run import Launch

_NAMES_A_FILE = r"@|c[npd]?|config(_(name|path|dir|file))?|accelerate_config|deepspeed"


def key_at(arguments: list[str], index: int) -> str | None:
    """The key of `key=value`, of `--key value`, or of the flag that a value follows."""
    word, before = arguments[index], arguments[index - 1] if index else ""
    found = re.match(r"[-+~]*([\w.@/-]+)=|--([\w.-]+)$", word)
    found = found or re.fullmatch(r"--?([a-z][\w.-]*)|(@)", before)
    return found and (found[1] or found[2]).replace("-", "_")


def resolve(reader: RunReader, launch: Launch) -> Resolved:
    """A guess that does not bear on the update is tried as it is, and else left out."""
    keys = {index: key_at(launch.arguments, index) for index in launch.unknown}
    for index, key in keys.items():
        if key is None or reader.bears(key) or re.fullmatch(_NAMES_A_FILE, key):
            raise Refused(
                f"{key or 'an argument'} bears on the update, and cannot be known: it hangs on "
                f"{launch.unknown[index]}. Write the value, or set that variable in the environment"
            )
    try:
        return reader.read(launch)
    except Refused:
        if not keys:
            raise
    unknown = set(keys.values())
    kept = [w for n, w in enumerate(launch.arguments) if key_at(launch.arguments, n) not in unknown]
    return reader.read(replace(launch, arguments=kept, partial=True))
