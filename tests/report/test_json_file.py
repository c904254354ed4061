import json
import math
from dataclasses import replace

import pytest
from sample_runs import change, finding, hostile_run, mixed_run, run_of, upgrade_of

from rlparity.report.json_file import ResultFileError, dumps, load


def stored(tmp_path, document):
    path = tmp_path / "result.json"
    path.write_text(document if isinstance(document, str) else json.dumps(document))
    return path


@pytest.mark.parametrize("run", [mixed_run(), hostile_run(), upgrade_of([change()])])
def test_a_run_survives_the_file(tmp_path, run):
    assert load(stored(tmp_path, dumps(run))) == run


def test_the_promised_fields_are_there():
    document = json.loads(dumps(mixed_run()))
    assert (document["schema"], document["complete"]) == (1, False)
    assert {"name", "version", "status"} <= set(document["upstreams"][0])
    assert set(document["results"][0]) >= {
        "target",
        "version",
        "check",
        "outcome",
        "cases",
        "reason",
    }
    assert set(document["findings"][0]) >= {
        *("id", "target", "version", "output", "checks", "settings", "severity", "accepted"),
        *("summary", "cases_to_find", "witness", "diagnosis"),
    }


def test_non_finite_numbers_are_strings(tmp_path):
    impact = replace(change().impact, value_before=-math.inf, gradient_cosine=math.nan)
    text = dumps(run_of([finding(settings={"clip": math.inf}, impacts=[impact])]))
    written = json.loads(text, parse_constant=pytest.fail)["findings"][0]
    assert written["settings"] == {"clip": "inf"}
    assert written["impacts"][0]["gradient_cosine"] == "nan"
    assert load(stored(tmp_path, text)).findings[0].impacts[0].value_before == -math.inf


def test_settings_keep_their_types(tmp_path):
    settings = {"a": True, "b": 1, "c": 1.0, "d": "1", "e": None}
    read = load(stored(tmp_path, dumps(run_of([finding(settings=settings)])))).findings[0].settings
    assert [type(x) for x in read.values()] == [type(x) for x in settings.values()]


def test_fields_of_a_later_release_are_ignored(tmp_path):
    document = json.loads(dumps(mixed_run()))
    document["later"] = document["findings"][0]["later"] = 1
    assert load(stored(tmp_path, document)) == mixed_run()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n "schema": 1,\n oops', r"result\.json:3:2: not valid JSON"),
        ("[]", "not an rlparity result"),
        ('{"schema": 2}', "schema 2 is newer"),
        ('{"schema": 1, "seed": 0}', "at complete: Field required"),
        ("[" * 100_000, "not an rlparity result"),
    ],
    ids=["syntax", "other JSON", "newer", "missing field", "deep"],
)
def test_a_broken_file_is_named_with_the_place(tmp_path, text, message):
    with pytest.raises(ResultFileError, match=message):
        load(stored(tmp_path, text))


def test_a_wrong_value_is_located(tmp_path):
    document = json.loads(dumps(mixed_run()))
    document["findings"][2]["severity"] = "bad"
    with pytest.raises(ResultFileError, match=r"result\.json: at findings\[2\]\.severity"):
        load(stored(tmp_path, document))


def test_a_finding_without_a_check_is_refused(tmp_path):
    with pytest.raises(ResultFileError, match=r"at findings\[0\]\.checks"):
        load(stored(tmp_path, dumps(run_of([finding(checks=[])]))))


def test_a_missing_or_binary_file_is_refused(tmp_path):
    with pytest.raises(ResultFileError, match="cannot be read"):
        load(tmp_path / "result.json")
    (tmp_path / "result.json").write_bytes(b"\xff\xfe")
    with pytest.raises(ResultFileError, match="not UTF-8"):
        load(tmp_path / "result.json")
