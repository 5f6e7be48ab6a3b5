"""Train bundled models, time each one's report, and open it offline in headless Chromium.

    python -m benchmarks.reports [MODEL ...]

Each report is left under generated/reports/, with a PDF of it as printed.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import vglgen
from benchmarks.browser import chromium
from vglgen.commands.new import bundled_models

FOLDER = Path("generated", "reports")


def timed_report(file):
    """As a command, so that starting Python counts."""
    began = np.array(os.times())
    words = [sys.executable, "-m", "vglgen", "report", str(file), "--json"]
    done = subprocess.run(words, capture_output=True, check=False)
    assert done.stdout, done.stderr.decode()
    _, _, user, system, elapsed = np.array(os.times()) - began
    return json.loads(done.stdout), f"{elapsed:.0f}", f"{user + system:.0f}"


def main(names):
    models, faults = bundled_models(), 0
    print("| Model | Seconds | CPU-seconds | kB | Verdict | Complaints |\n" + "| --- " * 6 + "|")
    for name in names or models:
        file = FOLDER / name / f"{name}.vgl"
        if not file.is_file():
            vglgen.train(models[name], file.parent)
        result, *seconds = timed_report(file)
        html = Path(result["html"])
        html.with_suffix(".json").write_text(json.dumps(result))
        with chromium() as open_file:
            page, complaints = open_file(html)
            page.pdf(path=html.with_suffix(".pdf"), format="A4")
        faults += len(complaints)
        cells = name, *seconds, html.stat().st_size // 1000, result["verdict"]
        print(
            "|", " | ".join(map(str, cells)), "|", "; ".join(complaints) or "none", "|", flush=True
        )
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
