#!/usr/bin/env python3
"""add_notices.py WHEEL TOOLCHAIN ONNXRUNTIME PACKAGE... adds third parties' licences to an unpacked wheel.

TOOLCHAIN is the conda environment that built it, and each PACKAGE of that was compiled in. The libraries
that auditwheel has bundled are found here. It fails on a licence that a user of an Apache-2.0 package would
not expect.
"""

import json
import re
import sys
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

GCC_RUNTIME = "GPL-3.0-only WITH GCC-exception-3.1"
PUBLIC_DOMAIN = "blessing"  # as SPDX names SQLite's
PERMISSIVE = {
    "0BSD",
    "Apache-2.0",
    "Apache-2.0 WITH LLVM-exception",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "BSL-1.0",
    "bzip2-1.0.6",
    "MIT",
    "Zlib",
    PUBLIC_DOMAIN,
}
EIGEN_SOURCE = "Eigen is used unchanged. Its source is at https://gitlab.com/libeigen/eigen.\n"
LLVM_REGEX = """LLVM includes regular-expression code that is copyright 1992, 1993, 1994 Henry Spencer and
The Regents of the University of California. The Regents' terms follow. All terms are in
llvm/lib/Support/COPYRIGHT.regex of https://github.com/llvm/llvm-project.
"""
REGENTS_TERMS = Path("/usr/share/common-licenses/BSD")

Package = dict[str, Any]


@dataclass
class Notice:
    name: str
    licence: str
    texts: list[str]


def copyright_comment(header: Path) -> str:
    comments: list[str] = re.findall(r"/\*.*?\*/", header.read_text(), re.DOTALL)
    return next(comment for comment in comments if "Copyright" in comment)


def owner_of(library: Path, packages: dict[str, Package]) -> str:
    """auditwheel names its copy of lib/NAME.so.N as NAME-HASH.so.N."""
    original = "lib/" + re.sub(r"-[0-9a-f]{8}(?=\.)", "", library.name, count=1)
    for name, package in packages.items():
        if original in package["files"]:
            return name
    sys.exit(f"the wheel bundles {library.name}, which is not from the toolchain, so its licence is unknown")


def conda_notice(package: Package, toolchain: Path) -> Notice:
    name, licence = package["name"], package["license"]
    # Eigen's MPL binds only those who change Eigen's own files. The build turns its LGPL parts off.
    if licence not in PERMISSIVE | {GCC_RUNTIME} and (name, licence) != ("eigen", "MPL-2.0"):
        sys.exit(f"the wheel would hold {name}, whose licence {licence} is not known to be permissive")
    files = sorted(Path(package["extracted_package_dir"], "info/licenses").rglob("*"))
    if licence == GCC_RUNTIME:
        files.append(toolchain / "share/licenses/gcc/RUNTIME.LIBRARY.EXCEPTION")
    texts = [file.read_text() for file in files if file.is_file()]
    if not texts and licence != PUBLIC_DOMAIN:
        sys.exit(f"there is no licence of {name} in {package['extracted_package_dir']}")
    if name == "eigen":
        texts.append(EIGEN_SOURCE)
    if name == "llvmdev":
        support = toolchain / "include/llvm/Support"
        texts += [copyright_comment(support / header) for header in ("ConvertUTF.h", "MD5.h", "xxhash.h")]
        texts += [LLVM_REGEX, REGENTS_TERMS.read_text()]
    return Notice(f"{name}-{package['version']}", licence, texts)


def pypi_notice(name: str, licence: str) -> Notice:
    files = [file for file in metadata.files(name) or [] if file.parent.name == "licenses"]
    if not files:
        sys.exit(f"there is no licence in the Python package {name}")
    return Notice(f"{name}-{metadata.version(name)}", licence, [file.read_text() for file in files])


def main(wheel: Path, toolchain: Path, onnxruntime: Path, compiled_in: list[str]) -> None:
    records = [json.loads(file.read_text()) for file in toolchain.glob("conda-meta/*.json")]
    packages = {record["name"]: record for record in records}
    bundled = {owner_of(library, packages) for library in wheel.glob("*.libs/*")}
    robin_map = metadata.distribution("nanobind").locate_file(
        "nanobind/ext/robin_map/include/tsl/robin_map.h"
    )
    notices = [
        *(conda_notice(packages[name], toolchain) for name in sorted(bundled.union(compiled_in))),
        pypi_notice("nanobind", "BSD-3-Clause"),
        Notice("robin_map", "MIT", [copyright_comment(Path(str(robin_map)))]),
        pypi_notice("onnx", "Apache-2.0"),
        Notice("onnxruntime", "MIT", [(onnxruntime / "LICENSE").read_text()]),
    ]
    folder = next(wheel.glob("*.dist-info")) / "licenses/bundled"
    folder.mkdir(parents=True)
    for notice in notices:
        heading = f"{notice.name}\nSPDX-License-Identifier: {notice.licence}\n"
        (folder / f"{notice.name}.txt").write_text("\n\n".join([heading, *notice.texts]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4:])
