"""Scripts against bash itself, and what bash cannot show: the unknown, and that nothing runs."""

import shutil
import subprocess
from pathlib import Path

import pytest

from rlparity.host.errors import UsageError
from rlparity.host.shell.marks import is_unknown, plain
from rlparity.host.shell.reading import ScriptReader

ARGUMENTS = ["first", "two words", "-x"]
AS_IN_BASH = [
    'a=1; b="x  y"; train $a $b "$b" ${c:-d e} "${c:-d e}" ${a:+set} ${c:+set} "$c"',
    'train a=${c:-["/x"]} b=\\\nc \'$a\' $\'t\\tb\' "q\\"q" ~/x \\\n',
    'a=(x "y z" # note\n w); a+=(v); '
    'train "${a[@]}" ${#a[@]} "${a[1]}" "${a[*]}" ${a[-1]} "${a[@]:2}"',
    'declare -A m=([k]=v [l]="w w"); m[n]=1; train "${m[l]}" "${m[n]}" ${#m[@]}',
    "n=3; train $((4 * n)) $((7 / -2)) $((7 % 3 + 2 ** 3)) $((n > 2 ? 10 : 20)) $(((n + 1) * 2))",
    "i=0; ((i++)); ((i += 4)); let i=i*2; train $i $((010)) $((10#08)) $[i - 1]",
    "p=a/b.c.D; train ${p##*/} ${p%.*} ${p%%.*} ${p//./_} ${p/b/x} ${p,,} ${p^^} ${p:2:3} ${#p}",
    'train "$@" $# "$1" ${4:-none} "${@:2}"; shift; train "$*"',
    'if [ "$1" = no ]; then x=1; elif [[ $2 == two* && -n $1 ]]; then x=2; else x=3; fi; train $x',
    '[ 3 -gt 2 -a ! -z "$1" ] && x=yes || x=no; '
    "[[ ab12 =~ ^[a-z]+([0-9]+)$ ]]; train $x ${BASH_REMATCH[1]}",
    'case "$1" in no|never) x=1;; f*) x=2;; *) x=3;; esac; train $x',
    "for x in a {1..2} p{q,r} $(seq 2 3); do [ $x = 2 ] && continue; train $x; done",
    "for ((i = 0; i < 5; i++)); do if ((i == 2)); then break; fi; train $i; done",
    'while [[ $# -gt 0 ]]; do case $1 in -x) x=on; shift;; *) r+=("$1"); shift;; esac; '
    'done; train $x "${r[@]}"',
    'set -- -m gspo -v rest; while getopts "m:v" o; do train $o; done; '
    'shift $((OPTIND - 1)); train "$@"',
    'f() { local x=$1; y=$x; return; y=no; }; x=1; f 2; train $x $y "$(f 3; echo $y)" $y',
    "read -r -d '' words <<EOF\nmodule \\\n  --a $1\nEOF\ntrain $words",
    "x=$(cat <<'EOF'\n$literal\nEOF\n); train $x `echo old style`",
    'c="train a=1 \'b c\'"; eval "$c"; (x=1; train $x); train ${x:-unset}',
    'IFS=, read -ra parts <<< "a,b c"; train "${parts[@]}"; n=x; x=7; train ${!n}',
    'train $(basename /a/b.sh .sh) $(dirname /a/b/c) "$(printf "%s-%d" a 2)" 2>&1 after',
    'unset x; : ${x:=given}; export y=$x z="$1"; train $x $y $z; exit; train never',
]


def read(text, arguments=(), **variables):
    Path("run.sh").write_bytes(text if isinstance(text, bytes) else text.encode())
    reader = ScriptReader(["train"], variables, str(Path.cwd()))
    reader.read_file(Path("run.sh").absolute(), arguments)
    return reader


def trainings(reader):
    return [each.words[1:] for each in reader.started if each.program == "train"]


@pytest.mark.skipif(not shutil.which("bash"), reason="there is no bash to compare with")
@pytest.mark.parametrize("script", AS_IN_BASH)
def test_the_arguments_are_those_that_bash_gives(write, script):
    stub = 'train() { printf "%s\\0" "$@"; printf "\\1"; }\n'
    variables = {"HOME": "/home/u", "PATH": "/usr/bin:/bin"}
    command = [shutil.which("bash"), "-c", stub + script, "run.sh", *ARGUMENTS]
    said = subprocess.run(command, env=variables, capture_output=True, text=True).stdout
    expected = [each.split("\0")[:-1] for each in said.split("\1")[:-1]]
    found = trainings(read(script, ARGUMENTS, **variables))
    assert expected
    assert [list(map(plain, each)) for each in found] == expected
    assert not any(is_unknown(word) for each in found for word in each)


def test_nothing_is_run_and_no_file_changes(write):
    kept = write("kept.txt", "text")
    reader = read(
        "rm kept.txt; /bin/rm kept.txt; mkdir logs; echo x > kept.txt; x=$(touch a) y=`touch b`\n"
        "cat <(touch c) >> d; exec 3> e; eval 'touch f'; bash -c 'touch g'; train 2>&1 | tee h\n"
    )
    assert trainings(reader) == [[]]
    assert sorted(each.name for each in Path().iterdir()) == [".git", "kept.txt", "run.sh"]
    assert kept.read_text() == "text"


@pytest.mark.parametrize(
    "script",
    [
        "v=$(nproc)",
        "v=$(( $(nproc) * 2 ))",
        "if nvidia-smi; then v=1; else v=2; fi",
        "v=1; [ -f /some/file ] && v=2",
        "kind=$(probe && echo a || echo b); case $kind in a) v=1;; b) v=2;; esac",
        "f() { if probe; then v=1; return; fi; v=2; }; f",
        "v=1; for x in a b; do probe && break; v=2; done",
        "v=1; while read line; do v=2; done < list.txt",
        'v=$(probe); v="${v%.*}"',
    ],
)
def test_what_hangs_on_a_program_is_marked_and_the_rest_is_not(write, script):
    ((known, doubtful),) = trainings(read(f"w=3\n{script}\ntrain w=$w v=$v"))
    assert (known, is_unknown(doubtful)) == ("w=3", True)


def test_branches_that_agree_or_stop_leave_no_doubt(write):
    script = (
        "if probe; then v=1; else v=1; fi\n"
        "if [ ! -f /no/such/data ]; then v=2; exit 1; fi\n"
        'if [ -z "$TOKEN" ]; then exit 1; fi\n'
        "until curl server; do sleep 1; done\n"
        "while true; do ping && break; done\n"
        "train v=$v"
    )
    assert trainings(read(script)) == [["v=1"]]


def test_an_argument_that_only_one_branch_adds_is_kept_and_marked(write):
    script = 'a=(x=1); s="y=1"; if probe; then a+=(z=2); s+=" w=2"; fi; train "${a[@]}" $s'
    (words,) = trainings(read(script))
    assert {plain(w): is_unknown(w) for w in words} == {
        "x=1": False,
        "z=2": True,
        "y=1": False,
        "w=2": True,
    }


def test_a_config_that_the_script_rewrites_is_not_taken_from_the_disk(write):
    ((flag, file),) = trainings(read("sed -i s/a/b/ c.yaml; train --config c.yaml"))
    assert (is_unknown(flag), is_unknown(file)) == (False, True)


def test_other_scripts_are_followed_with_the_variables_that_they_get(write):
    write("lib/common.sh", "shared=1")
    write("lib/inner.sh", 'train "$shared" "$exported" "$own" "$1"')
    script = (
        'source "$(dirname "$0")/lib/common.sh"; export exported=2; cd lib; own=3 bash inner.sh 4'
    )
    reader = read(f"{script}; source missing.sh")
    assert [list(map(plain, each)) for each in trainings(reader)] == [["", "2", "3", "4"]]
    assert reader.unread == ["missing.sh (run.sh:1)"]


def test_a_script_saved_on_windows_reads_as_the_clean_one(write):
    text = "a=(\n x=1 # é\n)\ntrain ${a[@]} \\\n y=2\n"
    saved = b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()
    assert trainings(read(saved)) == trainings(read(text)) == [["x=1", "y=2"]]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("ok\nif true; then train", r"run.sh:2: not valid bash: expected 'fi'"),
        ("train 'open", "a quote is not closed"),
        ("ROOT=<your path>\n", "run.sh:1: not valid bash"),
        ("f() { f; }; f", "calls itself"),
        ("x=a; while true; do x=$x$x; done", "past the limit of 1,000,000 characters"),
        ("train {1..99999999}", "10,000 words"),
        ("i=0; while true; do ((i++)); done", "past the limit of 100,000 commands"),
    ],
)
def test_a_script_that_cannot_be_read_is_refused_with_its_line(write, script, message):
    with pytest.raises(UsageError, match=message):
        read(script)
