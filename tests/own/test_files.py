"""Which functions of a user's file are targets, and under which names."""

import pytest
from in_process import outcomes
from live import check_in, worker_for
from user_files import USER_FILES

from rlparity.host.errors import UsageError
from rlparity.model.requests import ListTargets


def ids_in(worker):
    return [info.id for info in worker.ask(ListTargets()).targets]


def test_an_alias_is_no_second_target_and_an_unnamed_one_is_not_lost():
    with worker_for(USER_FILES / "aliases.py") as worker:
        assert ids_in(worker) == ["aliases/loss", "aliases/made", "aliases/<lambda>"]


def test_a_reused_name_is_refused():
    with pytest.raises(UsageError, match="two targets with the id reused_name/loss"):
        ids_in(worker_for(USER_FILES / "reused_name.py"))


def test_a_decorator_above_the_mark_is_part_of_the_target():
    with worker_for(USER_FILES / "decorated.py") as worker:
        assert ids_in(worker) == ["decorated/loss"]
        assert outcomes(check_in(worker, "decorated/loss"))["gradient"] == "fail"
