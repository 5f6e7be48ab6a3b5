"""Train bundled models, time each one's report, and open it offline in headless Chromium.

    python -m benchmarks.reports [MODEL ...]

Each report is left under generated/reports/, with a PDF of it as printed.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import vglgen
from benchmarks.browser import chromium
from vglgen.jobs.starting import bundled_models

FOLDER = Path("generated", "reports")


def timed_report(file):
    """As a command, so that starting Python counts."""
    began = time.perf_counter()
    words = [sys.executable, "-m", "vglgen", "report", str(file), "--json"]
    done = subprocess.run(words, stdout=subprocess.PIPE, check=False)
    return json.loads(done.stdout), time.perf_counter() - began


def main(names):
    models, faults = bundled_models(), 0
    print("| Model | Seconds | Size (kB) | Verdict | Browser's complaints |\n" + "| --- " * 5 + "|")
    for name in names or models:
        file = FOLDER / name / f"{name}.vgl"
        if not file.is_file():
            vglgen.train(models[name], file.parent)
        result, seconds = timed_report(file)
        html = Path(result["html"])
        html.with_suffix(".json").write_text(json.dumps(result))
        with chromium() as open_file:
            page, complaints = open_file(html)
            page.pdf(path=html.with_suffix(".pdf"), format="A4")
        faults += len(complaints)
        cells = name, f"{seconds:.0f}", html.stat().st_size // 1000, result["verdict"]
        print(
            "|", " | ".join(map(str, cells)), "|", "; ".join(complaints) or "none", "|", flush=True
        )
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
