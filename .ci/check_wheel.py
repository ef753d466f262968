"""Fail unless each wheel given is small, complete, and free of BLAS and OpenMP."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from zipfile import ZipFile

MOST_BYTES = 15_000_000
BINARY = re.compile(r"\.(so(\.\d+)*|pyd|dll|dylib)$")
# The names of the libraries and of their functions, which show whether linked or compiled in.
FORBIDDEN = re.compile(
    rb"lib[cf]?blas|openblas|liblapack|libmkl|mkl_rt|Accelerate\.framework|cblas_|[sd]gemm_(64_)?\0"
    rb"|lib[gi]?omp|vcomp\d|GOMP_|__kmpc_|omp_get_",
    re.IGNORECASE,
)


def faults(wheel: Path) -> Iterator[str]:
    if wheel.stat().st_size >= MOST_BYTES:
        yield f"is not under {MOST_BYTES:,} bytes"
    with ZipFile(wheel) as archive:
        binaries = [name for name in archive.namelist() if BINARY.search(name)]
        for name in binaries:
            if found := FORBIDDEN.search(archive.read(name)):
                yield f"has BLAS or OpenMP: {found[0]!r} in {name}"
    wanted = {"_baseline", "_loops"}
    if re.search("x86_64|amd64", wheel.name):
        wanted |= {"_avx2", "_avx512"}
    for module in sorted(wanted - {PurePosixPath(name).name.split(".")[0] for name in binaries}):
        yield f"lacks the module {module}"


if __name__ == "__main__":
    for wheel in map(Path, sys.argv[1:] or sys.exit("usage: check_wheel.py WHEEL...")):
        if found := list(faults(wheel)):
            sys.exit("\n".join(f"{wheel.name} {fault}" for fault in found))
        print(f"{wheel.name}: {wheel.stat().st_size / 1e6:.2f} MB, no BLAS or OpenMP")
