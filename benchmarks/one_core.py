"""Import this first to keep a benchmark, its peers and their idle threads to one core."""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"
if hasattr(os, "sched_setaffinity"):  # JAX has no other way.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
