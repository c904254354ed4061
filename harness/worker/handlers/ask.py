"""A question from another worker about one of this worker's targets."""

import difflib

from rlparity.model.requests import AskWorker
from rlparity.worker.handlers.equal_to import subject_of
from rlparity.worker.sides import remote
from rlparity.worker.targets.listing import brief
from rlparity.worker.targets.loading import Suite, SuiteError


def answer(suite: Suite, request: AskWorker) -> bytes:
    name, known = request.target, suite.catalogue.targets
    if name not in known:
        nearest = difflib.get_close_matches(name, list(known), n=1)
        raise SuiteError(
            " ".join([f"there is no target {name}.", *(f"Did you mean {n}?" for n in nearest)])
        )
    try:
        suite.subject(name)
    except Exception as error:
        raise SuiteError(f"the adapter does not fit this release: {brief(error)}") from None
    return remote.answer(subject_of(suite, name), request.payload)
