"""A linear plant with a known law, so that the evidence about it can be worked out by hand."""

import json
import shutil
from contextlib import contextmanager

import casadi as ca
import control
import numpy as np
from export_support import saved, with_policy
from playwright.sync_api import sync_playwright
from typer.testing import CliRunner

import vglgen
from vglgen.cli.main import app

DT, HORIZON = 0.05, 60
# An inverted pendulum, linearised.
PLANT = control.c2d(control.ss([[0, 1], [9, -0.5]], [[0], [2]], np.eye(2), 0), DT)
Q, R = np.diag([10, 0.1]), 0.05
GAIN = control.dlqr(PLANT, Q, R)[0]

MODEL = f"""
import casadi as ca
import numpy as np
from vglgen import Model

model = Model("stick", dt={DT}, horizon={HORIZON})
goal = model.parameter("goal", (-0.2, 0.2), unit="rad")
angle = model.state("angle", start=(-0.5, 0.5), unit="rad")
spin = model.state("spin", start=(-1, 1), unit="rad/s")
torque = model.control("torque", bounds=(-20, 20), unit="N m")
x, A, B = ca.vertcat(angle, spin), np.array({PLANT.A.tolist()}), np.array({PLANT.B.tolist()})
model.next(x, A @ x + B @ torque)
model.cost(10 * (angle - goal) ** 2 + 0.1 * spin**2 + {R} * (torque + 4.5 * goal) ** 2)
"""


def stick(more=""):
    names = {}
    exec(MODEL + more, names)
    return names["model"]


def stick_controller(folder, more="", gain=GAIN):
    def law(_, s, p):
        return -4.5 * p - ca.DM(gain) @ ca.vertcat(s[0] - p, s[1])

    return saved(with_policy(stick(more), law), folder)


def quick_report(file, **options):
    return vglgen.report(file, **{"targets": [], "optimal": 1} | options)


def command(*words):
    """The exit status, and the JSON or the text."""
    done = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    return done.exit_code, json.loads(done.stdout) if "--json" in words else done.output


@contextmanager
def chromium():
    """Yields a function that opens a file offline, and gives the page and its complaints."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )

        def open_file(path):
            page, complaints = browser.new_context(offline=True).new_page(), []
            address = path.resolve().as_uri()
            page.on("console", lambda message: complaints.append(message.text))
            page.on("pageerror", lambda error: complaints.append(str(error)))
            page.on("request", lambda r: r.url != address and complaints.append(r.url))
            page.goto(address)
            page.emulate_media(media="print")
            page.set_viewport_size({"width": 688, "height": 1000})  # A4 within its margins
            return page, complaints + page.evaluate(_LAYOUT_FAULTS)

        yield open_file
        browser.close()


_LAYOUT_FAULTS = """() => {
    const faults = [], root = document.documentElement;
    if (root.scrollWidth > root.clientWidth) faults.push("the page is wider than the paper");
    for (const svg of document.querySelectorAll("svg")) {
        const frame = svg.getBoundingClientRect();
        if (frame.height > 1000) faults.push("a figure is taller than the paper");
        const texts = [...svg.querySelectorAll("text")].map(t => [t, t.getBoundingClientRect()]);
        texts.forEach(([text, a], i) => {
            if (a.left < frame.left - 2 || a.right > frame.right + 2
                || a.top < frame.top - 2 || a.bottom > frame.bottom + 2)
                faults.push(`"${text.textContent}" is cut off`);
            for (const [other, b] of texts.slice(0, i))
                if (text.parentNode !== other.parentNode
                    && Math.min(a.right, b.right) - Math.max(a.left, b.left) > 2
                    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 2)
                    faults.push(`"${text.textContent}" overlaps "${other.textContent}"`);
        });
    }
    return faults;
}"""
