"""From a case to the job of its ranks, and back to the micro-batches that the trainer made."""

from itertools import chain, combinations

from torch import Tensor
from torch.nn.functional import pad

from rlparity.families.domain import Domain
from rlparity.families.scoring import Scored
from rlparity.model.witness import Split
from rlparity.steps.job import Job, Rollout
from rlparity.steps.trainer import Declined

_ALONG_THE_RESPONSE = ("old_logp", "ref_logp", "rollout_logp", "advantages")
MOST_READINGS = 6


def job_for(scored: Scored, domain: Domain, split: Split | None, least_ranks: int) -> Job:
    """Without a split, each rank takes its share in one piece."""
    rows, unit = list(range(len(scored.responses))), 2 if domain.pairs else 1
    shares = [[row for part in rank for row in part] for rank in split or [[rows]]]
    if len(shares) < least_ranks:
        half = unit * ((len(rows) // unit + 1) // 2)
        shares = [rows[:half], rows[half:]]
    if not all(shares):
        raise Declined("there are fewer rows than ranks")
    largest = max(map(len, shares))
    parts = [len(part) for rank in split or [] for part in rank]
    return Job(
        rollouts=[_rollout(scored, row) for row in rows],
        shares=shares,
        micro_batch=min(max(parts, default=largest), largest),
        models=scored.models,
        fused_norm=bool(scored.tensors["fused_norm"]),
    )


def _rollout(scored: Scored, row: int) -> Rollout:
    fields, response = scored.fields, scored.responses[row]
    return Rollout(
        prompt=scored.prompts[row],
        response=response,
        mask=fields["mask"][row, : len(response)],
        reward=float(fields["rewards"][row]),
        group=int(fields["group"][row]),
        truncated=bool(fields["truncated"][row]),
        **{name: fields[name][row, : len(response)].float() for name in _ALONG_THE_RESPONSE},
    )


def end_to_end(ids: Tensor) -> list[int]:
    """With −1 between the rows, or the end of one and the start of the next may spell a third."""
    return pad(ids, (0, 1), value=-1).flatten().tolist()[:-1]


def micro_batches_seen(job: Job, forwards: list[list[list[int]]], cut: bool) -> Split | None:
    """From the ids of each rank's forward passes. None unless every row is among them.

    `cut` says that the ranks share each pass, and are then as one.
    """
    if cut:
        forwards = [[list(chain(*pieces)) for pieces in zip(*forwards, strict=False)]]
    texts = [[bytes(n % 255 for n in ids) for ids in rank] for rank in forwards]
    split: Split = [[[] for _ in rank] for rank in texts]
    # The earliest first: a rank that is short of micro-batches may be given a masked copy.
    places = [(k, n) for k, rank in enumerate(texts) for n in range(len(rank))]
    places.sort(key=lambda place: place[1])
    rows = [bytes(each.prompt.tolist() + each.response.tolist()) for each in job.rollouts]
    # The longest first, since a short row may occur inside another.
    for row, text in sorted(enumerate(rows), key=lambda each: -len(each[1])):
        # Some trainers leave out the last token, which nothing follows, or cut a long response.
        least = min(len(job.rollouts[row].prompt) + 1, len(text) - 1)
        starts = (text[:length] for length in range(len(text), least - 1, -1))
        found = ((k, n, t) for t in starts for k, n in places if t in texts[k][n])
        rank, part, text = next(found, (0, 0, b""))
        if not text:
            return None
        texts[rank][part] = texts[rank][part].replace(text, b"\xff", 1)
        split[rank][part].append(row)
    return [kept for rank in split if (kept := [sorted(part) for part in rank if part])]


def with_twins_swapped(job: Job, split: Split) -> list[Split]:
    """Rows with the same ids look alike in a forward pass, so it may have been one of these."""
    ids = [(each.prompt.tolist(), each.response.tolist()) for each in job.rollouts]
    swaps = [{a: b, b: a} for a, b in combinations(range(len(ids)), 2) if ids[a] == ids[b]]
    found = [split]
    for swap in swaps:
        for known in found[:MOST_READINGS]:
            swapped = [[sorted(swap.get(k, k) for k in part) for part in rank] for rank in known]
            found += [swapped] * (swapped not in found)
    return found[1:MOST_READINGS]


def may_be_more(readings: list[Split]) -> bool:
    """Whether `with_twins_swapped` stopped at its limit."""
    return len(readings) == MOST_READINGS - 1
