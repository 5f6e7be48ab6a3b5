"""Random bits into the integer C, under the sanitizers, with its limits checked on every step."""

import math
import subprocess
import tempfile
from pathlib import Path

import jinja2

from vglgen.export.source import encoded_source
from vglgen.saved.controller import TrainedController

_MAIN = """
#include <math.h>
#include <stdio.h>
#include "{{ name }}.c"
#define NU {{ NAME }}_NU
#define FAIL(what) return printf("%s at step %ld\\n", what, k), 1

static uint64_t seed = 1;
static uint32_t draw(void) {
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(seed >> 32);
}

/* Any bits, the extremes, every size, and values inside the region or just outside it. */
static void fill(int32_t *v, int count, const int *shifts, const double (*ends)[2]) {
    static const int32_t extremes[] = {INT32_MIN, INT32_MIN + 1, -1, 0, 1, INT32_MAX};
    const uint32_t kind = draw() % 8;
    for (int i = 0; i < count; i++) {
        const uint32_t own = kind < 6 ? kind : draw() % 6;
        const double share = (draw() / 4294967296.0 - 0.5) * (own == 3 ? 5 : 1);
        const double real = (ends[i][0] + ends[i][1]) / 2 + share * (ends[i][1] - ends[i][0]);
        v[i] = own == 0 ? (int32_t)draw()
             : own == 1 ? extremes[draw() % 6]
             : own == 2 ? (int32_t)draw() >> (draw() % 32)
             : (int32_t)fmax(fmin(ldexp(real, shifts[i]), INT32_MAX), INT32_MIN);
    }
}

int main(void) {
{% for array, (macro, ends) in arrays.items() %}
    const int {{ array }}_shifts[] = {{ NAME }}_{{ macro }}_SHIFTS;
    const double {{ array }}_ends[][2] = { {% for e in ends or [(0, 0)] %}{ {{ e | join(", ") }} },
        {% endfor %} };
    int32_t {{ array }}[{{ ends | length or 1 }}];
{% endfor %}
    double now[NU], last[NU] = {0};
    long kept[NU] = {0};
    bool known = false;
    {{ name }}_t c;
    for (long k = 0; k < {{ steps }}; k++) {
{% for array, (macro, ends) in arrays.items() %}
        fill({{ array }}, {{ ends | length }}, {{ array }}_shifts, {{ array }}_ends);
{% endfor %}
        if (k % 500 == 0) {{ name }}_reset(&c, k % 1000 ? u : NULL), known = false;
        else if (draw() % 50 == 0) {{ name }}_applied(&c, u), known = false;
        {{ name }}_step(&c, x, draw() % 50 ? p : NULL, u);
        for (int i = 0; i < NU; i++) now[i] = ldexp(u[i], -u_shifts[i]);
{% for s in problem.controls %}{% set i = loop.index0 %}
        if (now[{{ i }}] < {{ number(s.low) }} || now[{{ i }}] > {{ number(s.high) }})
            FAIL("beyond a bound");
{% if s.rate and not s.levels %}
        if (known && fabs(now[{{ i }}] - last[{{ i }}]) > {{ s.rate }}) FAIL("beyond a rate");
{% endif %}{% if s.levels %}
        if (1{% for v in s.levels %} && fabs(ldexp({{ v }}, u_shifts[{{ i }}]) - u[{{ i }}]) >= 1
            {% endfor %}) FAIL("between levels");
{% endif %}
        if (!known) kept[{{ i }}] = {{ s.dwell }};
        else if (now[{{ i }}] == last[{{ i }}]) kept[{{ i }}]++;
        else if (kept[{{ i }}] < {{ s.dwell }}) FAIL("within a dwell");
        else kept[{{ i }}] = 1;
{% endfor %}{% for disc in problem.discs %}
        if (0{% for i in disc.controls %} + (long double)now[{{ i }}] * now[{{ i }}]{% endfor %}
            > (long double){{ disc.radius }} * {{ disc.radius }}) FAIL("beyond a disc");
{% endfor %}
        for (int i = 0; i < NU; i++) last[i] = now[i];
        known = true;
    }
    return 0;
}
"""


def soak(controller: TrainedController, steps: int, checks: str = "undefined") -> str:
    """What the run printed, which is nothing if all is well."""
    problem, states = controller.problem, len(controller.problem.states)

    def ends(signals: tuple) -> list[tuple[float, float]]:
        return [
            (max(s.low, -10), min(s.high, 10)) if math.isinf(s.high - s.low) else (s.low, s.high)
            for s in signals
        ]

    inputs = ("Y", ends(problem.sensors)) if problem.sensors else ("X", controller.region[:states])
    main = jinja2.Template(_MAIN).render(
        problem=problem,
        name=problem.name,
        NAME=problem.name.upper(),
        arrays={"x": inputs, "p": ("P", ends(problem.told)), "u": ("U", ends(problem.controls))},
        steps=steps,
        number=lambda value: repr(value).replace("inf", "INFINITY"),
    )
    flags = ["-O1", f"-fsanitize={checks}", "-fno-sanitize-recover=all"]
    with tempfile.TemporaryDirectory() as folder:
        for name, text in (
            encoded_source(controller, "fixed") | {"_main.c": main.encode()}
        ).items():
            Path(folder, name).write_bytes(text)
        subprocess.run(["clang", *flags, "_main.c", "-lm"], cwd=folder, check=True)
        done = subprocess.run([Path(folder, "a.out")], capture_output=True, text=True)
    return done.stdout + done.stderr + f"exit status {done.returncode}" * bool(done.returncode)
