"""Small runs to render, made from the model alone."""

from dataclasses import replace

from rlparity.model.checks import CHECKS
from rlparity.model.findings import Change, Finding, Impact, Line, Plot, Remedy, stable_id
from rlparity.model.run import BatchProfile, Comparison, Result, Run
from rlparity.model.targets import ClaimInfo, Coverage, TargetInfo, Upstream
from rlparity.model.witness import Exhibit, Numbers, StoredCase, Witness

PADDED = "Divides by the padded size."
LINE = Line(file="alpha/losses.py", number=12, code="return penalty.mean()")
PATCH = (
    "--- a/alpha/losses.py\n+++ b/alpha/losses.py\n-    penalty.mean()\n+    penalty[mask].mean()\n"
)
HOSTILE = (
    "<script>alert(1)</script><img src=x onerror=alert(2)> `a` ``` ]]> \x1b[31m\x00\x9b\u202e\ud800"
    " [bold]b[/bold] [c](d) | \"' &amp; @someone {{ 1 + 1 }}\n# heading\r"
)


def witness(probe="padding", second=None):
    first = Exhibit(
        label="1 token in 1x1",
        batch={"mask": [[True]], "logp": [[-1.0]]},
        differentiated=["logp"],
        observed=Numbers(value=0.5, gradients={"logp": [[0.25]]}),
    )
    second = second or Exhibit(
        label="padded to 1x2",
        batch={"mask": [[False, True]], "logp": [["nan", -1.0]]},
        differentiated=["logp"],
        observed=Numbers(value=0.25, gradients={"logp": [[0.0, 0.125]]}),
    )
    case = StoredCase(
        batch=first.batch, dtype="float32", settings={}, pad=[1, 0], split=[[[0]]], seed=1
    )
    return Witness(
        case=case,
        probe=probe,
        check=probe,
        aspect="value",
        rows=1,
        width=1,
        tokens=1,
        exhibits=[first, second],
        expected=first.observed,
    )


def plot(text="width"):
    series = {text: [0.5, 0.25, "nan", 0.125], "reference": [0.5] * 4}
    return Plot(
        kind="cause",
        title=text,
        x_label=text,
        y_label=text,
        x=[1.0, 2.0, 3.0, 4.0],
        series=series,
        caption=text,
    )


def impact(ratio=0.5, cosine=0.98, shows_on=3):
    return Impact(
        on="4 batches",
        value_before=None,
        value_after=None,
        gradient_norm_ratio=ratio,
        gradient_cosine=cosine,
        batches=4,
        shows_on=shows_on,
    )


def finding(target="alpha/kl", check="padding", **fields):
    made = Finding(
        id=stable_id(target, "loss", check, [], []),
        target=target,
        version="1.0",
        output="loss",
        checks=[check],
        settings={},
        severity=CHECKS[check].severity,
        summary=f"The numbers of {target} under {check}.",
        cases_to_find=1,
        witness=witness(),
        script=f"# Written by rlparity.\nassert False, {target!a}\n",
    )
    return replace(made, **fields)


def run_of(findings, sound=(), **fields):
    ids = list(dict.fromkeys([*(each.target for each in findings), *sound]))
    failed = {(each.target, check) for each in findings for check in each.checks}
    claims = [ClaimInfo(output="loss", reference="KL()", formula="k3", paper="arXiv 2402.03300")]
    owners = {target: target.partition("/")[0] for target in ids}
    made = Run(
        complete=True,
        seed=7341,
        upstreams=[
            Upstream(name=name, version="1.0", status="live")
            for name in dict.fromkeys(owners.values())
        ],
        targets=[TargetInfo(id=t, upstream=owners[t], version="1.0", claims=claims) for t in ids],
        results=[
            Result(target=t, version="1.0", check=c, outcome="fail" if (t, c) in failed else "pass")
            for t in ids
            for c in CHECKS
        ],
        findings=findings,
    )
    return replace(made, **fields)


def mixed_run():
    """Something of every standing, with one upstream unavailable and one target broken."""
    run = run_of(
        [
            finding("alpha/ppo", "validation"),
            finding("beta/gae", "poison"),
            finding("beta/grpo", "value", accepted=True, acceptance="Reported upstream."),
            finding("beta/rloo", "order", in_profile=False),
            finding(
                "alpha/kl",
                diagnosis=PADDED,
                plots=[plot()],
                line=LINE,
                impact=impact(),
                remedy=Remedy(patch=PATCH),
                claim=ClaimInfo(
                    output="loss", reference="KL()", formula="k3", paper="arXiv 2402.03300"
                ),
            ),
            finding(
                "alpha/entropy",
                diagnosis=PADDED,
                line=LINE,
                location="alpha/bonus.py, entropy_bonus",
                settings={"mode": "sum"},
            ),
        ],
        sound=["alpha/sft"],
    )
    missing = Upstream(name="gamma", version="v2", status="unavailable", reason="use --source")
    broken = Result(target="beta/dpo", version="1.0", check="runs", outcome="error", reason="hung")
    results = [*run.results, broken]
    return replace(run, complete=False, upstreams=[*run.upstreams, missing], results=results)


def change(target="alpha/gspo", kind="changed", **fields):
    made = Change(
        id=stable_id(target, "loss", kind, [], []),
        target=target,
        kind=kind,
        summary=f"The gradient of {target} differs.",
        output="loss",
        witness=witness(),
        impact=Impact(
            on="long rows",
            value_before=1.0,
            value_after=2.0,
            gradient_norm_ratio=1.75,
            gradient_cosine=0.8125,
        ),
        restored_by={"mode": "seq-mean"},
    )
    return replace(made, **fields)


def upgrade_of(changes, not_compared="the option `fresh` exists only in 2.0"):
    return Run(
        complete=True,
        command="upgrade",
        seed=7341,
        upstreams=[Upstream(name="alpha", version=v, status="live") for v in ("1.0", "2.0")],
        changes=changes,
        comparisons=[
            *(Comparison(target=each.target, cases=30, outputs=["loss"]) for each in changes),
            Comparison(target="alpha/ppo", cases=12, outputs=["loss"], not_compared=[not_compared]),
        ],
    )


def hostile_run(text=HOSTILE):
    """The same text in every field that a user or an upstream can write."""
    target = f"{text}/{text}"
    claim = ClaimInfo(output=text, reference=text, formula=text, paper=text, basis=text)
    raised = Exhibit(label=text, batch={"mask": [[True]], text: [1.0]}, raised=text)
    found = finding(
        target,
        output=text,
        summary=text,
        diagnosis=text,
        known=text,
        settings={text: text},
        also_with=[{text: text}],
        claim=claim,
        location=text,
        line=Line(file=text, number=1, code=text),
        inner_line=Line(file=text, number=2, code=text),
        unmeasured=text,
        graded=text,
        remedy=Remedy(settings={text: text}, version=text, patch=text),
        requires={text: text},
        script=f"# Written by rlparity.\n{text}",
        acceptance=text,
        plots=[plot(text)],
        witness=witness(second=raised),
    )
    info = TargetInfo(
        id=target,
        upstream=text,
        version="1.0",
        description=text,
        location=text,
        stand_ins=[text],
        claims=[claim],
        exempt={"order": text},
        topic=text,
        computes=text,
    )
    coverage = [Coverage(name=text, level="none", reason=text)]
    run = run_of([found])
    return replace(
        run,
        complete=False,
        targets=[info],
        upstreams=[Upstream(name=text, version=text, status="live", coverage=coverage)],
        results=[
            *run.results,
            Result(target=text, version=text, check="runs", outcome="error", reason=text),
        ],
        stale=[text],
        problems=[text],
        tools={text: text},
        batches=[BatchProfile(name=text, rows=1, width=1, padding_share=0.0)],
    )


def hostile_upgrade(text=HOSTILE):
    fields = {"summary": text, "output": text, "restored_by": {text: text}, "id": text}
    return upgrade_of([change(text, **fields)], not_compared=text)
