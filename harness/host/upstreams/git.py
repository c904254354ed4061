"""Git repositories as sources: tags, commits, and cached exports of their trees."""

import hashlib
import os
import subprocess
import tarfile
import tempfile
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from packaging.version import InvalidVersion, Version

from rlparity.host.errors import Unavailable
from rlparity.host.progress import announce
from rlparity.host.upstreams.cache_folder import cached, lock_of
from rlparity.host.upstreams.spec import UpstreamSpec

# Set inside a git hook, these would point every command at the user's own repository.
HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


def as_version(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None


def run_git(*arguments: str) -> str:
    variables = {name: value for name, value in os.environ.items() if name not in HOOK_VARIABLES}
    variables |= {"GIT_TERMINAL_PROMPT": "0"}
    try:
        done = subprocess.run(
            ["git", *arguments], env=variables, capture_output=True, text=True, timeout=900
        )
    except FileNotFoundError:
        raise Unavailable("git is not installed") from None
    except subprocess.TimeoutExpired:
        raise Unavailable("git did not finish in 15 minutes") from None
    if done.returncode:
        raise Unavailable(" ".join(done.stderr.split())[:400].removeprefix("fatal: "))
    return done.stdout.strip()


@dataclass(frozen=True)
class Repository:
    path: Path
    remote: str | None = None
    """Set on our own clones, the only ones that we fetch into."""

    @staticmethod
    def at(path: Path) -> "Repository | None":
        """Only if the folder itself is one: a copy inside another project has no history."""
        bare = (path / "HEAD").is_file() and (path / "objects").is_dir()
        return Repository(path) if bare or (path / ".git").exists() else None

    def git(self, *arguments: str) -> str:
        return run_git("-C", str(self.path), *arguments)

    def fetch(self) -> None:
        if self.remote:
            with lock_of(self.path):
                self.git(
                    "fetch", "--quiet", "--tags", "--force", "origin", "+refs/heads/*:refs/heads/*"
                )

    def commit(self, ref: str) -> str | None:
        try:
            return self.git("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
        except Unavailable as error:
            if "Needed a single revision" in str(error):
                return None
            raise

    def tags(self, *filters: str) -> dict[Version, str]:
        """The tags that are versions, oldest first."""
        names = self.git("tag", "--list", *filters).split()
        return dict(sorted((version, tag) for tag in names if (version := as_version(tag))))

    def nearest_version(self, commit: str) -> Version | None:
        return max(self.tags("--merged", commit), default=None)

    def date(self, ref: str) -> datetime:
        return datetime.fromisoformat(self.git("log", "-1", "--format=%cI", ref, "--"))

    def commits_between(self, old: str, new: str) -> list[str]:
        """Those after `old` up to `new`, oldest first, along first parents."""
        span = f"{old}..{new}"
        return self.git("rev-list", "--first-parent", "--reverse", "--end-of-options", span).split()

    def export(self, spec: UpstreamSpec, commit: str) -> Path:
        """A cached folder with the upstream's packages at this commit, and its top-level files."""
        wanted = [
            os.path.normpath(f"{path}/{name}") for path in spec.paths for name in spec.packages
        ]
        wanted += [path for path in spec.paths if path != "."] + ["pyproject.toml", "version.txt"]

        def build(draft: Path) -> None:
            present = self.git("ls-tree", "--name-only", commit, "--", *wanted).splitlines()
            if not present:
                return
            with tempfile.NamedTemporaryFile(suffix=".tar") as archive:
                self.git("archive", f"--output={archive.name}", commit, "--", *present)
                with tarfile.open(archive.name) as tar:
                    tar.extractall(
                        draft, members=filter(tarfile.TarInfo.isfile, tar), filter="data"
                    )

        return cached("trees", f"{spec.name}-{commit[:16]}", build)


def clone(spec: UpstreamSpec, url: str | None = None) -> Repository:
    """Our cached clone of the upstream's repository, or of a fork."""
    remote = url or spec.repository

    def build(draft: Path) -> None:
        announce(f"Cloning {spec.name}")
        try:
            run_git("clone", "--quiet", "--bare", "--", remote, str(draft))
        except Unavailable as error:
            raise Unavailable(
                f"its repository could not be cloned ({error}). "
                f"Give a local copy with --source {spec.name}=DIR"
            ) from None

    key = hashlib.sha256(remote.encode()).hexdigest()[:10]
    return Repository(cached("repositories", f"{spec.name}-git-{key}", build), remote)
