"""Times one commit's workloads: reads a name from each line of input, and answers with a line of JSON."""

import gc
import json
import sys
import time

from harness.workloads import WORKLOADS, time_phases
from tvmlite._core import phases


def main() -> None:
    # Processor time leaves out the stretches in which another program has the core.
    phases.perf_counter = time.process_time
    gc.disable()
    print(json.dumps(list(WORKLOADS)), flush=True)
    for line in sys.stdin:
        workload = WORKLOADS[line.strip()]
        seconds = time_phases(workload.prepare(), workload.phase, time.process_time)
        gc.collect(0)
        print(json.dumps(seconds), flush=True)


if __name__ == "__main__":
    main()
