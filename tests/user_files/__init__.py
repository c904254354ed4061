"""Files as users write them, which tests copy into a project. Many are faulty on purpose."""

from pathlib import Path

USER_FILES = Path(__file__).parent


def user_file(name):
    return (USER_FILES / name).read_text(encoding="utf-8")
