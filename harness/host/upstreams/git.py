"""Git repositories as sources: their tags and commits, and our cached clones."""

import hashlib
import os
import re
import subprocess
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from urllib.parse import unquote

from packaging.version import InvalidVersion, Version

from rlparity.host.errors import Unavailable
from rlparity.host.progress import announce
from rlparity.host.upstreams.cache_folder import cached, lock_of
from rlparity.host.upstreams.spec import UpstreamSpec
from rlparity.redaction import redacted, remember, without_credentials

# Set inside a git hook, these would point every command at the user's own repository.
HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
BRANCHES_AND_TAGS = [f"+refs/{kind}/*:refs/{kind}/*" for kind in ("heads", "tags")]
REQUESTS = [f"+refs/{kind}/*/head:refs/{kind}/*/head" for kind in ("pull", "merge-requests")]


def as_version(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None


def split_git_url(url: str) -> tuple[str, str | None]:
    """The repository and the ref of pip's `git+URL@REF`. An @ before the host starts no ref."""
    remember(url)
    parts = re.fullmatch(r"((?:[\w+]+://[^/]*/|[^:]*:|git\+/)[^@]*)(?:@(.+))?", url)
    repository, ref = parts.groups() if parts else (url, None)
    return repository.removeprefix("git+"), ref and unquote(ref)


def run_git(*arguments: str, given: bytes = b"", answers: Container[int] = (0,)) -> bytes:
    """`answers` are the exit codes that are no failure. Git's messages may be in any language."""
    variables = {name: value for name, value in os.environ.items() if name not in HOOK_VARIABLES}
    variables |= {"GIT_TERMINAL_PROMPT": "0"}
    try:
        done = subprocess.run(
            ["git", *arguments], input=given, env=variables, capture_output=True, timeout=900
        )
    except FileNotFoundError:
        raise Unavailable("git is not installed") from None
    except subprocess.TimeoutExpired:
        raise Unavailable("git did not finish in 15 minutes") from None
    if done.returncode not in answers:
        said = redacted(done.stderr.decode(errors="replace"))
        raise Unavailable(" ".join(said.split())[:400].removeprefix("fatal: "))
    return done.stdout


@dataclass(frozen=True)
class Repository:
    path: Path
    remote: str | None = None
    """Set on our own clones, the only ones that we fetch into."""

    @staticmethod
    def at(path: Path) -> "Repository | None":
        """Only if the folder itself is one: a copy inside another project has no history."""
        bare = (path / "HEAD").is_file() and (path / "objects").is_dir()
        inner = (path / ".git").is_file() or (path / ".git/HEAD").is_file()
        return Repository(path) if bare or inner else None

    def output(self, *arguments: str, given: bytes = b"", answers: Container[int] = (0,)) -> bytes:
        # Named outright, git also reads another user's repository, and any that is bare.
        inner = self.path / ".git"
        folder = inner if inner.exists() else self.path
        own = f"--git-dir={folder.absolute()}", "-c", "core.fsmonitor=false"
        return run_git("-C", str(self.path), *own, *arguments, given=given, answers=answers)

    def git(self, *arguments: str) -> str:
        return self.output(*arguments).decode(errors="replace").strip()

    def fetch(self, *refspecs: str) -> None:
        """By default every branch and tag. The URL is never stored: it may hold a token."""
        if self.remote:
            with lock_of(self.path):
                _fetch(self, self.remote, refspecs)

    def commit(self, ref: str) -> str | None:
        arguments = "rev-parse", "--quiet", "--verify", "--end-of-options", f"{ref}^{{commit}}"
        return self.output(*arguments, answers=(0, 1)).decode().strip() or None

    def commit_outside_branches(self, ref: str) -> str | None:
        """One that only a pull request or a merge request holds."""
        for refspecs in ([f"+{ref}:refs/asked/{ref}"] * _is_plain(ref), REQUESTS):
            if refspecs and self.remote:
                with suppress(Unavailable):
                    self.fetch(*refspecs)
                if commit := self.commit(f"refs/asked/{ref}") or self.commit(ref):
                    return commit
        return None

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


def tracked_files(top: Path) -> list[Path]:
    """With each submodule as one. None of them if git cannot tell."""
    repository = Repository.at(top)
    try:
        listed = repository.output("ls-files", "-z") if repository else b""
    except Unavailable:
        return []
    return [Path(name) for name in os.fsdecode(listed).split("\0") if name]


def submodule_url(folder: Path) -> str | None:
    whole = folder.resolve()
    for top in (each for each in whole.parents if (each / ".gitmodules").is_file()):
        with suppress(Unavailable):
            listed = run_git("config", "--file", str(top / ".gitmodules"), "--list", "-z")
            pairs = (each.partition("\n")[::2] for each in os.fsdecode(listed).split("\0"))
            values = dict(pairs)
            for key, value in values.items():
                if key.endswith(".path") and top / value == whole:
                    return values.get(key.removesuffix("path") + "url")
    return None


def _is_plain(ref: str) -> bool:
    return re.fullmatch(r"\w[\w./-]*", ref) is not None


def _fetch(repository: Repository, remote: str, refspecs: Sequence[str] = ()) -> None:
    options = ["--quiet", "--force", "--no-write-fetch-head", "--no-tags"]
    # Without pruning, a branch `a` that became `a/b` would stand in the way for good.
    repository.git("fetch", *options, "--prune", "--", remote, *(refspecs or BRANCHES_AND_TAGS))
    if not refspecs:
        said = repository.git("ls-remote", "--symref", "--", remote, "HEAD")
        if default := re.match(r"ref: (refs/heads/\S+)", said):
            repository.git("symbolic-ref", "HEAD", default[1])


def clone(spec: UpstreamSpec, url: str | None = None) -> Repository:
    """Our cached clone of the upstream's repository, or of a fork."""
    # As pip does, so that a token need not stand in the project's files.
    remote = os.path.expandvars(url or spec.repository)
    remember(remote)
    remote = os.path.abspath(remote) if os.path.isdir(remote) else remote

    def build(draft: Path) -> None:
        announce(f"Cloning {spec.name}")
        try:
            run_git("init", "--quiet", "--bare", str(draft))
            _fetch(Repository(draft), remote)
        except Unavailable as error:
            raise Unavailable(
                f"its repository could not be cloned ({error}). "
                f"Give a local copy with --source {spec.name}=DIR"
            ) from None

    key = hashlib.sha256(without_credentials(remote).encode()).hexdigest()[:10]
    return Repository(cached("repositories", f"{spec.name}-git-{key}", build), remote)
