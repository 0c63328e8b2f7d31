#!/usr/bin/env python3
"""Check that the given files include only from the folders that docs/architecture.md lets them use."""

import re
import sys
from pathlib import Path

ROW = re.compile(r"^\| `(\w+)/[\w/]*` \|.*\|([\w, ]*)\|$", re.MULTILINE)
INCLUDE = re.compile(r'^#include "(\w+)/[^"]*"', re.MULTILINE)


def read_table(text: str) -> dict[str, set[str]]:
    """For each folder, all that it may use. A folder must come after those that it names."""
    allowed: dict[str, set[str]] = {}
    for folder, named in ROW.findall(text):
        allowed[folder] = {folder}.union(*(allowed[name] for name in re.findall(r"\w+", named)))
    return allowed


def main() -> None:
    allowed = read_table((Path(__file__).parents[1] / "docs/architecture.md").read_text(encoding="utf-8"))
    faults = []
    for path in map(Path, sys.argv[1:]):
        folder = path.parts[0]
        if folder in ("tests", "benchmarks", "examples"):
            continue
        if folder not in allowed:
            faults.append(f"{path}: docs/architecture.md has no row for {folder}/")
            continue
        for match in INCLUDE.finditer(path.read_text(encoding="utf-8")):
            # The runtime's source ships alone, so it has not even the public types.
            is_public = match[1] == "graph_tune" and folder != "runtime"
            if not is_public and match[1] not in allowed[folder]:
                faults.append(f"{path}: {match[0]}, but {folder}/ may not use {match[1]}/")
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
