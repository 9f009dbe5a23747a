"""Runs a command inside a host, and prints its seconds and the peak KiB of its largest process."""

import subprocess
import sys
import time
from pathlib import Path

# A child of this interpreter would count the interpreter's memory as its own.
command = ["/usr/bin/time", "--format=%M", "--output=/run/peak", *sys.argv[1:]]
with open("/run/output", "w") as log:
    start = time.perf_counter()
    code = subprocess.run(command, stdout=log, stderr=log, check=False).returncode
    seconds = time.perf_counter() - start
# 2 is a plan with differences.
if code != 0 and (code, sys.argv[1:3]) != (2, ["datum", "plan"]):
    sys.exit(f"{sys.argv[1:]} exited {code}:\n{Path('/run/output').read_text()[-2000:]}")
print(seconds, Path("/run/peak").read_text().split()[-1])
