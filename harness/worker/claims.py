"""Checking one target, whichever way its claims are stated."""

from rlparity.model.requests import Checked, CheckTarget, FileSource
from rlparity.worker import outcomes, search
from rlparity.worker.equality import check_equalities
from rlparity.worker.listing import describe
from rlparity.worker.own_reference import mistake_in_references
from rlparity.worker.suite import Suite


def check_target(suite: Suite, request: CheckTarget) -> Checked:
    if not isinstance(suite.source, FileSource):
        return search.check_target(suite, request)
    subject = suite.declared(request.target)
    if mistake := mistake_in_references(subject):
        results = outcomes.errors(subject.id, subject.version, mistake)
        return Checked(info=describe(subject), results=results, findings=[])
    if subject.target.equalities:
        return check_equalities(suite, request.target, request.plan)
    return search.check_target(suite, request)
