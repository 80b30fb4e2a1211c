"""Rewrite six of Debian's stripped programs, and check that each still does its work.

Each runs as it was, rewritten and alone, rewritten and recorded, and patched at launch. With
--python-tests, which needs libpython3.11-testsuite, modules of Python's own suite run too. Exits 1 on
a difference or a miss.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PERL = r"""use List::Util 'sum'; use Math::BigInt; my %words;
open my $in, '<', '/usr/share/common-licenses/GPL-3' or die; $words{lc $_}++ for map { /(\w+)/g } <$in>;
print "$_ $words{$_}\n" for sort { $words{$b} <=> $words{$a} or $a cmp $b } keys %words;
eval { die { code => sum 1 .. 9 } }; print $@->{code}, ' ', Math::BigInt->new(300)->bfac, "\n";
$SIG{USR1} = sub { print "signal\n" }; kill USR1 => $$; print `echo child`;"""
BASH = r"""f() { (( $1 < 2 )) && echo $1 || echo $(( $(f $(($1 - 1))) + $(f $(($1 - 2))) )); }; f 8
declare -A seen; while read -ra words; do for w in "${words[@]}"; do seen[x${w,,}]=1; done
done < /usr/share/common-licenses/GPL-3; echo ${#seen[@]}; trap 'echo signal' USR1; kill -USR1 $$
( : ${unset:?} ) 2>/dev/null; echo $? {a..e}{1,2} | tr a-z A-Z"""
PYTHON = r"""import ast, decimal, hashlib, json, pickle, re, threading, zlib
text = open(ast.__file__).read(); tree = ast.dump(ast.parse(text))
print(hashlib.sha256(zlib.compress(pickle.dumps(re.findall(r'\w+', tree)))).hexdigest())
threads = [threading.Thread(target=json.dumps, args=[list(range(9999))]) for _ in range(4)]
[t.start() for t in threads]; [t.join() for t in threads]; print(decimal.Decimal(2).sqrt())"""
SQL = """create table t as with recursive n(i) as (select 1 union all select i + 1 from n
where i < 20000) select i, i * i % 97 as k, printf('%x', i) as s from n; create index k on t(k);
select k, count(*), max(s), rank() over (order by sum(i)) from t group by k;"""
GDB = [
    "p nothing",
    "disassemble sqlite3_open",
    "info functions ^sqlite3_v",
    "p 1/0",
    "p 6*7",
]
WORK = {
    "perl": ["-e", PERL],
    "bash": ["-c", BASH],
    "python3.11": ["-I", "-c", PYTHON],
    "sqlite3": ["-box", ":memory:", SQL],
    "sort": ["-f", "-k2", "-S64k", "/usr/share/common-licenses/GPL-3", "/etc/services"],
    "gdb": [
        "-batch",
        "-nx",
        "--data-directory=/usr/share/gdb",
        *(word for command in GDB for word in ("-ex", command)),
        "/usr/lib/x86_64-linux-gnu/libsqlite3.so.0",
    ],
}
PYTHON_TESTS = """abc base64 binascii bisect bool call class cmath complex contextlib copy
csv decorators descr dict exceptions float fractions funcattrs generators genexps grammar
heapq index int iter keywordonlyarg list operator property pyexpat range scope slice
struct super tuple types with yield_from"""
SIZE = ["--min-instructions", "32"]


def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, check=False, text=True)


def check(gable: str, name: str, scratch: Path) -> bool:
    original, copy, out = Path("/usr/bin", name), scratch / name, scratch / "out"
    start = time.perf_counter()
    summary = run(gable, "instrument", *SIZE, "-o", copy, "--", original).stderr
    seconds = time.perf_counter() - start
    taken = int(re.findall(r"instrumented (\d+)", summary)[0])
    chosen = taken + sum(map(int, re.findall(r"(\d+) left out", summary)))
    recording = ["--totals", "--overwrite", "-d", str(out), "--"]
    commands: list[list[str | Path]] = [
        [original],
        [copy],
        [gable, "instrument", *SIZE, *recording, original],
        [gable, "trace", *recording, copy],
    ]
    results = [run(*command, *WORK[name]) for command in commands]
    is_same = all(
        (at.returncode, at.stdout) == (0, results[0].stdout) for at in results
    )
    regions = json.loads(run(gable, "report", "-f", "json", out).stdout)["regions"]
    calls = sum(region["calls"] for region in regions)
    print(
        f"| {name} | {taken:,} of {chosen:,} | {seconds:.2f} s | {calls:,} "
        f"| {'the same' if is_same else 'DIFFERENT'} |"
    )
    is_quick = name != "python3.11" or seconds < 3
    return is_same and is_quick and calls > 0 and taken >= 0.95 * chosen


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gable", default="target/release/gable")
    parser.add_argument("--python-tests", action="store_true")
    options = parser.parse_args()
    print("| Program | Functions | Rewriting | Calls recorded | Output |")
    print("|---|--:|--:|--:|---|")
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        results = [check(options.gable, name, scratch) for name in WORK]
        if options.python_tests:
            tests = [f"test_{name}" for name in PYTHON_TESTS.split()]
            trace = [options.gable, "trace", "--totals", "-d", scratch / "tests", "--"]
            suite = run(*trace, scratch / "python3.11", "-m", "test", *tests)
            print(*suite.stdout.splitlines()[-8:], sep="\n")
            results.append(suite.returncode == 0)
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
