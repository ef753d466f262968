"""Benchmarks: ``python -m bench [JOB...]``. See docs/performance.md."""

import os

# Before NumPy loads: each library on one thread, and free to use its best kernels.
for name in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":
    os.environ.pop(name, None)
for name in "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "POLARS_MAX_THREADS", "SAMEID_THREADS":
    os.environ[name] = "1"
if os.environ.get("SAMEID_ISA") == "avx2":  # hold the others' BLAS to the same
    os.environ["OPENBLAS_CORETYPE"] = "Haswell"
