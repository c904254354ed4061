"""From the records of a run to its figures."""

import math
import tomllib
from collections import Counter
from pathlib import Path

COLUMNS = {
    "population": "mutants",
    "executed": "on executed lines",
    "sample": "sample",
    "crashed": "crashes",
    "equivalent": "equivalent",
    "judged": "judged",
    "check": "caught by check",
    "upgrade": "caught by upgrade",
}


def equivalents():
    text = Path(__file__).with_name("equivalents.toml").read_text("utf-8")
    return {
        mutant: group["reason"]
        for group in tomllib.loads(text)["group"]
        for mutant in group["mutants"]
    }


def count(records, equivalent):
    counts = Counter(sample=len(records))
    for record in records:
        caught, changed = record["check"] == "caught", record["upgrade"]
        if record["check"] == "crashed":
            counts["crashed"] += 1
        elif record["id"] in equivalent:
            counts["equivalent"] += 1
            counts["caught though listed as equivalent"] += caught or changed
        else:
            counts.update(judged=1, check=caught, upgrade=changed)
            if not caught:
                seen = "only in logged metrics" if record["only_metrics"] else "in a loss"
                counts[f"missed by check, with a change {seen if changed else 'nowhere'}"] += 1
            if record["own_tests"] is not None:
                counts.update(compared=1, own_tests=record["own_tests"])
    return counts


def share(part, whole):
    return f"{part} ({part / whole:.0%})" if whole else "0"


def interval(part, whole, z=1.96):
    """Wilson's, at 95%."""
    centre, half = part + z**2 / 2, z * math.sqrt(part * (whole - part) / whole + z**2 / 4)
    return (centre - half) / (whole + z**2), (centre + half) / (whole + z**2)


def report(run):
    """Markdown."""
    equivalent, rows = equivalents(), {}
    for name, sizes in run["upstreams"].items():
        rows[name] = count([r for r in run["mutants"] if r["upstream"] == name], equivalent)
        rows[name].update(sizes)
    total = sum(rows.values(), Counter())
    lines = [f"| upstream | {' | '.join(COLUMNS.values())} |", "| --- " + "| ---: " * 8 + "|"]
    for name, row in (rows | {"all": total}).items():
        cells = [
            share(row[k], row["judged"]) if k in ("check", "upgrade") else row[k] for k in COLUMNS
        ]
        lines.append(f"| {name} | {' | '.join(map(str, cells))} |")
    lines.append("")
    for is_in_a_step, where in enumerate(["a function target runs", "only a step runs"]):
        part = count([r for r in run["mutants"] if r["in_a_step"] == is_in_a_step], equivalent)
        shares = (f"{tool} {share(part[tool], part['judged'])}" for tool in ("check", "upgrade"))
        lines.append(f"- of {part['judged']} on lines that {where}: {', '.join(shares)}")
    for tool in ("check", "upgrade") if total["judged"] else ():
        low, high = interval(total[tool], total["judged"])
        lines.append(f"- {tool}: {low:.0%} to {high:.0%} at 95% confidence")
    lines += [f"- {words}: {number}" for words, number in sorted(total.items()) if " " in words]
    for name, row in rows.items():
        if whole := row["compared"]:
            caught = share(row["own_tests"], whole)
            lines.append(f"- {name}'s own {row['passing_tests']} tests catch {caught}")
    audited = [record["audit"] for record in run["mutants"] if "audit" in record]
    lines.append(f"- early catches confirmed by a whole check: {sum(audited)} of {len(audited)}")
    return "\n".join(lines)
