"""Run a Linux command from Windows Python under Wine, which can start one but not wait for it."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

_PATIENCE = 600  # seconds

with tempfile.TemporaryDirectory(dir=".") as folder:
    out, err, draft, status = (Path(folder).name + f"/{name}" for name in ("o", "e", "d", "s"))
    script = Path(folder, "run.sh")
    script.write_bytes(
        "export ZIG_GLOBAL_CACHE_DIR=$PWD/zig ZIG_LOCAL_CACHE_DIR=$PWD/zig\n"
        f"{shlex.join(sys.argv[1:])} >{out} 2>{err}\n"
        f"echo $? >{draft}; mv {draft} {status}\n".encode()
    )
    with suppress(OSError):  # Wine gives no handle to the process
        subprocess.Popen(["Z:\\bin\\sh", f"{Path(folder).name}/run.sh"])
    deadline = time.monotonic() + _PATIENCE
    while not os.path.exists(status):
        if time.monotonic() > deadline:
            sys.exit(f"{sys.argv[1]} did not finish.")
        time.sleep(0.02)
    sys.stdout.buffer.write(Path(out).read_bytes())
    sys.stderr.buffer.write(Path(err).read_bytes())
    code = int(Path(status).read_text())
sys.exit(code)
