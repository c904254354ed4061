"""Two workers on one request: the host carries questions from one to the other."""

import re
from pathlib import Path

from rlparity.host.upstreams.environments import Environment
from rlparity.host.workers.process import Worker
from rlparity.model.pairing import Begin, Question, Resume
from rlparity.model.requests import Answer, Request


def converse(leader: Worker, other: Worker, request: Request[Answer]) -> Answer:
    said = leader.ask(Begin(request))
    while isinstance(said, Question):
        said = leader.ask(Resume(other.ask(said)))
    return said


def log_of(environment: Environment, logs: Path) -> Path:
    return logs / (re.sub(r"[^\w.+]+", "-", environment.label).strip("-.")[-100:] + ".log")
