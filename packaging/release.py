"""Build the release archive and the wheel, for Linux with glibc 2.28 or later.

Needs Rust and micromamba, which fetches a C compiler that links against that glibc.
Both packages hold the same binary. Exits 1 if it is too large or needs a newer system.
"""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import Any

GLIBC = (2, 28)
MOST_BYTES = 35_000_000
SYSTEM_LIBRARIES = re.compile(r"lib(c|m|dl|rt|util|pthread|gcc_s)\.so|ld-linux")
COMPLETIONS = {
    "bash": "share/bash-completion/completions/gable",
    "zsh": "share/zsh/site-functions/_gable",
    "fish": "share/fish/vendor_completions.d/gable.fish",
}

MACHINE = platform.machine()
TARGET = f"{MACHINE}-unknown-linux-gnu"
ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "target/packaging"
TOOLS = WORK / "tools"
DIST = ROOT / "target/dist"


def output_of(*command: str | Path, **variables: str) -> str:
    environment = os.environ | variables
    return subprocess.check_output(command, text=True, cwd=ROOT, env=environment)


def tool(name: str) -> str:
    return str(TOOLS / "bin" / f"{MACHINE}-conda-linux-gnu-{name}")


def install_tools() -> None:
    if shutil.which("micromamba") is None:
        sys.exit("error: micromamba is not in PATH; install it, and run this again")
    subdirectory = {"x86_64": "linux-64"}.get(MACHINE, f"linux-{MACHINE}")
    packages = [
        f"gcc_impl_{subdirectory}=14",
        f"sysroot_{subdirectory}={GLIBC[0]}.{GLIBC[1]}",
        "wheel",
    ]
    output_of("micromamba", "create", "-qy", "-p", TOOLS, "-cconda-forge", *packages)
    # It would make programs look for libraries in this directory.
    for specs in TOOLS.glob("lib/gcc/*/*/specs"):
        specs.unlink()


def build() -> Path:
    cargo_home = os.environ.get("CARGO_HOME", Path.home() / ".cargo")
    output_of(
        *("cargo", "build", "--release", "--locked", "--target", TARGET),
        *("--target-dir", WORK / "build"),
        CC=tool("gcc"),
        AR=tool("ar"),
        CARGO_ENCODED_RUSTFLAGS=f"--remap-path-prefix={cargo_home}=cargo",
        **{f"CARGO_TARGET_{TARGET.upper().replace('-', '_')}_LINKER": tool("gcc")},
    )
    return WORK / "build" / TARGET / "release/gable"


def faults(file: Path) -> list[str]:
    """What would keep a program or a library from running on the oldest system."""
    text = output_of(tool("readelf"), "--dynamic", "--version-info", file, LC_ALL="C")
    versions = re.findall(r"GLIBC_(\d+)\.(\d+)", text)
    newest = max((int(major), int(minor)) for major, minor in versions)
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", text)
    found = [f"needs {name}" for name in needed if not SYSTEM_LIBRARIES.match(name)]
    if newest > GLIBC:
        found.append(f"needs glibc {newest[0]}.{newest[1]}")
    if re.search(r"\(R(UN)?PATH\)", text):
        found.append("looks for libraries in a directory of this machine")
    if file.stat().st_size >= MOST_BYTES:
        found.append(f"has {file.stat().st_size:,} bytes, of {MOST_BYTES:,} allowed")
    return [f"{file.name} {fault}" for fault in found]


def check(binary: Path) -> None:
    # The old names include the library that gable loads into programs.
    output_of(binary, "shims", "--overwrite", WORK / "shims")
    found = faults(binary) + faults(WORK / "shims/lib/librocprof-sys.so")
    if found:
        sys.exit("\n".join(f"error: {fault}" for fault in found))


def notices(packages: list[dict[str, Any]]) -> str:
    """The licences of the crates that are compiled into the binary."""
    tree = ["cargo", "tree", "--locked", "-p", "gable", "--edges=normal,no-proc-macro"]
    lines = output_of(*tree, "--prefix=none", "--target", TARGET).splitlines()
    linked = {tuple(line.split()[:2]) for line in lines}
    parts = []
    for crate in packages:
        if crate["source"] and (crate["name"], f"v{crate['version']}") in linked:
            parts.append(f"==== {crate['name']} {crate['version']}: {crate['license']}")
            for file in sorted(Path(crate["manifest_path"]).parent.iterdir()):
                is_notice = re.match(
                    "(un)?licen[cs]e|notice|copying", file.name.lower()
                )
                if is_notice and file.is_file():
                    parts.append(file.read_text(errors="replace"))
    return "\n\n".join(parts)


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def lay_out(prefix: Path, binary: Path, third_party: str) -> None:
    """Fills a directory as /usr/local would be."""
    (prefix / "bin").mkdir(parents=True)
    shutil.copy(binary, prefix / "bin")
    output_of(binary, "man", prefix / "share/man")
    for shell, path in COMPLETIONS.items():
        write(prefix / path, output_of(binary, "completions", shell))
    manual = prefix / "share/doc/gable"
    write(manual / "THIRD-PARTY-LICENSES", third_party)
    pages = [
        "README.md",
        "ARCHITECTURE.md",
        "CHANGELOG.md",
        "LICENSE-*",
        "docs",
        "examples",
    ]
    for name in output_of("git", "ls-files", *pages).splitlines():
        (manual / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, manual / name)


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def pack_wheel(prefix: Path, package: dict[str, Any]) -> None:
    name = f"gable_profiler-{package['version']}"
    contents = prefix.with_name("wheel")
    shutil.copytree(prefix / "bin", contents / f"{name}.data/scripts")
    shutil.copytree(prefix / "share", contents / f"{name}.data/data/share")
    for file in output_of("git", "ls-files", "python").splitlines():
        write(contents / file.removeprefix("python/"), (ROOT / file).read_text())
    write(
        contents / f"{name}.dist-info/METADATA",
        "Metadata-Version: 2.1\nName: gable-profiler\n"
        f"Version: {package['version']}\nSummary: {package['description']}\n"
        f"License: {package['license']}\nDescription-Content-Type: text/markdown\n\n"
        + (ROOT / "README.md").read_text(),
    )
    write(
        contents / f"{name}.dist-info/WHEEL",
        "Wheel-Version: 1.0\nGenerator: gable\nRoot-Is-Purelib: false\n"
        f"Tag: py3-none-manylinux_{GLIBC[0]}_{GLIBC[1]}_{MACHINE}\n",
    )
    output_of(TOOLS / "bin/wheel", "pack", "--dest-dir", DIST, contents)


def main() -> None:
    if not Path(tool("gcc")).exists():
        install_tools()
    binary = build()
    check(binary)
    metadata = ["cargo", "metadata", "--locked", "--format-version=1"]
    packages = json.loads(output_of(*metadata, "--filter-platform", TARGET))["packages"]
    package = next(package for package in packages if package["name"] == "gable")
    prefix = WORK / "stage" / f"gable-{package['version']}-{MACHINE}-linux"
    for directory in prefix.parent, DIST:
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True)
    lay_out(prefix, binary, notices(packages))
    with tarfile.open(DIST / f"{prefix.name}.tar.gz", "w:gz") as archive:
        archive.add(prefix, prefix.name, filter=anonymous)
    pack_wheel(prefix, package)
    for file in binary, *sorted(DIST.iterdir()):
        print(f"{file.stat().st_size / 1e6:5.1f} MB  {file.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
