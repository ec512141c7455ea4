"""Whether this machine lets a process make itself a batch job."""

import os
import platform
import subprocess
import sys

import pytest

_TRY = "import os; os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))"

needs_batch_jobs = pytest.mark.skipif(
    sys.platform != "linux"
    or platform.machine() not in ("x86_64", "aarch64")
    or os.sched_getscheduler(0) != os.SCHED_OTHER
    or subprocess.run([sys.executable, "-ISc", _TRY], capture_output=True, check=False).returncode
    != 0,
    reason="this system, its sandbox or the present policy allows no batch job",
)
