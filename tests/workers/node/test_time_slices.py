import json
import os
import re
import subprocess
import sys

from tests.support.scheduling import needs_batch_jobs
from workers.node.time_slices import NANOSECONDS

pytestmark = needs_batch_jobs

SCRIPT = """
import json, os, pathlib, re, sys, threading
from workers.node.time_slices import use_long_time_slices

def state(thread):
    shown = pathlib.Path(f"/proc/self/task/{thread}/sched")
    length = shown.exists() and re.search(r"se.slice +: +(\\d+)", shown.read_text())
    nice = os.getpriority(os.PRIO_PROCESS, int(thread))
    return os.sched_getscheduler(int(thread)), nice, int(length[1]) if length else None

os.nice(20)
os.sched_setscheduler(0, int(sys.argv[1]), os.sched_param(0))
threading.Thread(target=threading.Event().wait, daemon=True).start()
use_long_time_slices()
print(json.dumps([state(thread) for thread in os.listdir("/proc/self/task")]))
"""


def threads_after(policy):
    """Each thread's policy, niceness and, where the kernel shows it, its slice."""
    return json.loads(subprocess.check_output([sys.executable, "-c", SCRIPT, str(policy)]))


def test_every_thread_gets_long_slices_and_keeps_its_niceness():
    takes_a_length = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (6, 12)

    first, *others = threads_after(os.SCHED_OTHER)

    assert others
    assert all(each == first for each in others)
    assert first[:2] == [os.SCHED_BATCH, 19]
    assert first[2] in (NANOSECONDS, None) or not takes_a_length


def test_a_policy_that_the_user_chose_stays():
    assert {policy for policy, *_ in threads_after(os.SCHED_IDLE)} == {os.SCHED_IDLE}
