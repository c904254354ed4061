"""Measures how many mutants of the pins are caught. Run it from the folder tests/."""

import argparse
import json
import sys
from collections import Counter
from dataclasses import asdict
from pathlib import Path

from live import source_of
from quality.mutants.campaign import Campaign
from quality.mutants.scope import LOSS_CODE, OWN_TESTS
from quality.mutants.tally import report

from rlparity.host.upstreams.spec import find_upstream


def checkout(text):
    name, _, folder = text.partition("=")
    if name not in OWN_TESTS:
        raise argparse.ArgumentTypeError(f"tests are listed only for {', '.join(OWN_TESTS)}")
    if missing := [file for file in OWN_TESTS[name] if not Path(folder, file).is_file()]:
        raise argparse.ArgumentTypeError(f"{folder!r} has no {missing[0]}")
    return name, Path(folder)


def parse_arguments(words):
    parser = argparse.ArgumentParser(prog="python -m quality.mutants", description=__doc__)
    add = parser.add_argument
    add("upstreams", nargs="*", metavar="NAME", help="default: every pin that can be reached")
    add("--sample", type=int, default=400, metavar="N", help="how many mutants to run")
    add("--seed", type=int, default=0, help="of the sample and of the drawn cases")
    add("-k", dest="keyword", default="", help="only targets whose id contains this")
    add("--no-steps", dest="steps", action="store_false", help="only what function targets run")
    add("--most-targets", type=int, default=2, metavar="N", help="searched in full; 0 for all")
    add("--audit", type=int, default=10, metavar="N", help="confirm every Nth early catch in full")
    add("--own-tests", type=checkout, action="append", default=[], metavar="NAME=CHECKOUT")
    add("--json", type=Path, metavar="FILE", help="every outcome, written as the run goes")
    add("--report", type=Path, metavar="FILE", help="only print the figures of an earlier --json")
    arguments = parser.parse_args(words)
    for name in arguments.upstreams:
        if name not in LOSS_CODE:
            parser.error(f"there is no upstream {name!r}; there are {', '.join(LOSS_CODE)}")
        if not is_reachable(name):
            parser.error(f"{name} needs RLPARITY_{name.upper().replace('-', '_')}_SOURCE, a clone")
    if min(arguments.sample, arguments.audit) < 1:
        parser.error("--sample and --audit take a number of at least 1")
    return arguments


def is_reachable(name):
    return bool(source_of(name)) or not find_upstream(name).from_git


def measure(arguments):
    run = {"schema": 1, "seed": arguments.seed, "upstreams": {}, "mutants": []}
    with Campaign(arguments.seed) as campaign:
        for name in arguments.upstreams or filter(is_reachable, LOSS_CODE):
            print(f"Running {name} unmutated", file=sys.stderr)
            campaign.add(
                name, arguments.keyword, dict(arguments.own_tests).get(name), steps=arguments.steps
            )
            mutants = [mutant for mutant in campaign.population if mutant.upstream == name]
            run["upstreams"][name] = {
                "population": len(mutants),
                "executed": sum(mutant.executed for mutant in mutants),
                "passing_tests": campaign.own_tests.get(name, 0),
            }
        idle = (mutant for mutant in campaign.population if not mutant.executed)
        run["unexecuted"] = Counter(
            f"{each.path}:{each.statement} {each.function}" for each in idle
        )
        for number, mutant in enumerate(campaign.sample(arguments.sample), start=1):
            audit = number % arguments.audit == 0
            run["mutants"].append(record(campaign, mutant, arguments.most_targets, audit))
            print(number, run["mutants"][-1]["check"], mutant.id, file=sys.stderr)
            if arguments.json:
                arguments.json.write_text(json.dumps(run, indent=1), encoding="utf-8")
    return run


def record(campaign, mutant, most_targets, audit):
    outcome, audited = campaign.judge(mutant, most_targets), {}
    verdict = outcome.verdict
    if audit and verdict.by_shortcut:
        verdict = campaign.judge(mutant, most_targets, shortcut=False).verdict
        audited = {"audit": verdict.check == "caught"}
    return {
        "id": mutant.id,
        "upstream": mutant.upstream,
        "function": mutant.function,
        "edit": outcome.edit,
        "own_tests": outcome.own_tests,
        **asdict(verdict),
        **audited,
    }


def main(words=None):
    arguments = parse_arguments(words)
    earlier = arguments.report and json.loads(arguments.report.read_text("utf-8"))
    print(report(earlier or measure(arguments)))


if __name__ == "__main__":
    main()
