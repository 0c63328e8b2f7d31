#!/usr/bin/env python3
"""Keep docs/performance.md: benchmarks/performance.md.in, with a stored result for each line `@NAME@`.

figures.py record NAME COMMAND  runs a shell command, stores what it prints, and writes the page
figures.py write                writes the page
figures.py check                fails if the page is not what `write` would make
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
PAGE = HERE.parent / "docs/performance.md"


def this_cpu() -> str:
    facts = dict(re.findall(r"^(.+?)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    vectors = [
        name
        for name in ("avx2", "avx_vnni", "avx512f", "avx512_vnni")
        if name in facts.get("flags", "").split()
    ]
    name = facts.get("model name", os.uname().machine)
    return f"{name} ({', '.join(vectors)}), {len(os.sched_getaffinity(0))} cores"


def record(name: str, command: str) -> None:
    output = subprocess.run(command, shell=True, stdout=subprocess.PIPE, text=True, check=True).stdout
    version = re.findall(r"graph_tune VERSION (\d+\.\d+)", (HERE.parent / "CMakeLists.txt").read_text())[0]
    result = {"command": command, "cpu": this_cpu(), "version": version, "output": output.splitlines()}
    (HERE / f"results/{name}.json").write_text(json.dumps(result, indent=1) + "\n")


def figure(name: str) -> str:
    result = json.loads((HERE / f"results/{name}.json").read_text())
    output = "\n".join(result["output"]).strip()
    body = f"```\n\n{output}" if output.startswith("|") else f"{output}\n```"
    return f"```console\n$ {result['command']}\n{body}\n\n*Version {result['version']} on {result['cpu']}.*"


def page() -> str:
    template = (HERE / "performance.md.in").read_text(encoding="utf-8")
    return re.sub(r"^@(\w+)@$", lambda line: figure(line[1]), template, flags=re.MULTILINE)


def main() -> None:
    match sys.argv[1:]:
        case ["record", name, command]:
            record(name, command)
        case ["check"]:
            is_current = PAGE.read_text(encoding="utf-8") == page()
            sys.exit(None if is_current else f"{PAGE} is stale; run benchmarks/figures.py write")
        case ["write"]:
            pass
        case _:
            sys.exit(__doc__)
    try:
        PAGE.write_text(page(), encoding="utf-8")
    except FileNotFoundError as error:
        sys.exit(f"the page still lacks {error.filename}")


if __name__ == "__main__":
    main()
