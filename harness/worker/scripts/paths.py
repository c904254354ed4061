"""How a script names the user's files: never by an absolute path, since scripts are passed on."""

import os
from pathlib import Path

from rlparity.model.findings import SCRIPT_FOLDERS

FINDER = f"""from pathlib import Path

{SCRIPT_FOLDERS}


def found(name):
    paths = [Path(folder, name).resolve() for folder in FOLDERS]
    return str(next(filter(Path.exists, paths), paths[-1]))

"""


def found(path: Path | str) -> str:
    """The code for it, in a script that has the finder."""
    return f"found({os.path.relpath(Path(path).resolve())!a})"
