#!/usr/bin/env python3
"""fetch_ort_headers.py FOLDER puts the headers of ONNX Runtime into FOLDER/include/onnxruntime.

Its wheels have none, so they come from conda-forge's package. Only they and its licence are kept.
"""

import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

import rattler

# The oldest release whose C API the provider works with.
PACKAGE = "onnxruntime-cpp 1.24.* *_cpu"


async def fetch(folder: Path) -> None:
    gateway = rattler.Gateway()
    found = await gateway.query(["conda-forge"], ["linux-64"], [PACKAGE], recursive=False)
    newest = max(found[0], key=lambda record: (record.version, record.build_number))
    with tempfile.TemporaryDirectory() as scratch:
        prefix = Path(scratch, "prefix")
        await rattler.install([newest], prefix, cache_dir=Path(scratch, "cache"), show_progress=False)
        shutil.copytree(prefix / "include", folder / "include", dirs_exist_ok=True)
        shutil.copy(next(Path(scratch, "cache").glob("*/info/licenses/LICENSE")), folder)


if __name__ == "__main__":
    asyncio.run(fetch(Path(sys.argv[1])))
