#!/usr/bin/env python3
"""Parses each file of a build on its own, to find what a unity build hides: a missing include, or
the use of another file's private name. It makes no object files, which would take twice as long.

    scripts/compile_separately.py BUILD_FOLDER FOLDER...

BUILD_FOLDER is configured without CMAKE_UNITY_BUILD. Only the files under each FOLDER are parsed.
"""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Nearly every file includes these through base/findings.h and io/file_system.h, so parsing them
# once hides next to nothing, and halves the time.
COMMON_HEADERS = ["functional", "memory", "optional", "span", "string", "vector"]


def compiler_and_flags(entry: dict[str, str]) -> list[str]:
    words = shlex.split(entry["command"])
    return words[: words.index("-o")]


def main(build: Path, folders: list[Path]) -> int:
    entries = json.loads((build / "compile_commands.json").read_text(encoding="utf-8"))
    entries = [
        entry for entry in entries if any(map(Path(entry["file"]).resolve().is_relative_to, folders))
    ]
    common = build.resolve() / "common.h"
    common.write_text("".join(f"#include <{name}>\n" for name in COMMON_HEADERS), encoding="utf-8")
    precompile = ["-x", "c++-header", str(common), "-o", f"{common}.gch"]
    subprocess.run(compiler_and_flags(entries[0]) + precompile, check=True)

    def parses(entry: dict[str, str]) -> bool:
        only_parse = ["-include", str(common), "-fsyntax-only", entry["file"]]
        command = compiler_and_flags(entry) + only_parse
        return subprocess.run(command, cwd=entry["directory"], check=False).returncode == 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(parses, entries)).count(False)
    print(f"{len(entries) - failures} of {len(entries)} files compile on their own")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), [Path(name).resolve() for name in sys.argv[2:]]))
