"""In a fresh interpreter, since a process with threads must not fork."""

import subprocess
import sys

CODE = """
import os, signal
from caveat.server.budget import PixelBudget
from caveat.server.counts import SharedCounts

counts = SharedCounts(4)
turns, held = counts.own(("turns",)), counts.level("pixels in use")
for row in (1, 2, 3):
    if not os.fork():
        counts.row = row
        for name in range(200)[:: 1 if row % 2 else -1]:
            counts.own(("model", str(name)), 2)[1] += name
        pixels, (own, everyone) = PixelBudget(10, counts), counts.level("pixels in use")
        for _ in range(50):
            with pixels.hold(6):
                own[0] = 6
                os.sched_yield()
                counts.own(("overlaps",))[0] += sum(everyone) > 10
                own[0] = 0
            with counts.record_turn:
                before = turns[0]
                os.sched_yield()
                turns[0] = before + 1
        own[0] = 1
        with counts.record_turn:
            os.kill(os.getpid(), signal.SIGKILL)
for _ in range(3):
    os.wait()
counts.clear_levels(2)
with counts.record_turn:
    print(turns[0], sum(held.everyone), *counts.totals(("overlaps",)))
print(all(counts.totals(key, 2) == [0, 3 * int(key[1])] for key in counts.keys("model")), len([*counts.keys("model")]))
"""


def test_processes_agree_on_every_count_and_limit_and_a_killed_one_leaves_nothing_locked():
    printed = subprocess.check_output([sys.executable, "-c", CODE], text=True, timeout=120)
    assert printed.split() == ["150.0", "2.0", "0.0", "True", "200"]
