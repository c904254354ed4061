"""A small upstream in a git repository, with its adapter in another installed package."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class FakeUpstream:
    """The upstream NAME has the package NAMErl and the pin v1.0."""

    name: str
    folder: Path

    @property
    def repository(self):
        return self.folder / f"{self.name}-repository"

    @property
    def package(self):
        return self.repository / f"src/{self.name}rl"

    @property
    def site(self):
        """On the path, this folder makes the adapter an installed one."""
        return self.folder / "site"

    def create(self, adapter):
        name = self.name
        files = {
            f"{name}_adapter/__init__.py": adapter.read_text(),
            f"{name}_adapter/upstream.toml": (
                f'name = "{name}"\ndistribution = "{name}-rl"\npin = "v1.0"\noldest = "1.0"\n'
                f'from_git = true\npackages = ["{name}rl"]\npaths = ["src"]\n'
                f'repository = "{self.repository}"\n'
            ),
            f"{name}_adapter-1.dist-info/METADATA": f"Name: {name}-adapter\nVersion: 1\n",
            f"{name}_adapter-1.dist-info/entry_points.txt": (
                f"[rlparity.adapters]\n{name} = {name}_adapter\n"
            ),
        }
        for path, text in files.items():
            (self.site / path).parent.mkdir(parents=True, exist_ok=True)
            (self.site / path).write_text(text)
        self.package.mkdir(parents=True)
        self.git("init", "--quiet", "--initial-branch=main")

    def commit(self, subject, source=None, tag=None):
        """With `source`, that module becomes the package's code."""
        if source:
            shutil.copy(source, self.package / "__init__.py")
        self.git("add", ".")
        self.git("commit", "--quiet", "--no-gpg-sign", "--allow-empty", "-m", subject)
        if tag:
            self.git("tag", "--no-sign", tag)

    def git(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        command = ["git", "-C", self.repository, *identity, *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout
