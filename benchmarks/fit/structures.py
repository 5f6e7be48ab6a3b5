"""Choosing each public plant's equations on its estimation log alone.

Each candidate is fitted to one half of that log, and simulated on the other.
"""

from pathlib import Path

import numpy as np

import vglgen
from benchmarks.fit.public import DATA_SETS, PLANTS

# Each candidate is the model file with some text replaced.
ROOT = "ca.sqrt(ca.fmax(level, 1e-3))"
CANDIDATES = {
    "tanks": {
        "as written": {},
        "no leaks": {'model.unknown("leak", (-0.05, 0.05), size=2)': "[0, 0]"},
        "zero": {"root(lower)": 'root(lower - model.unknown("zero", (-3, 2.8)))'},
        "zero, no leaks": {
            "root(lower)": 'root(lower - model.unknown("zero", (-3, 2.8)))',
            'model.unknown("leak", (-0.05, 0.05), size=2)': "[0, 0]",
        },
        "zero, dead": {
            "root(lower)": 'root(lower - model.unknown("zero", (-3, 2.8)))',
            "gain * pump": 'gain * (pump - model.unknown("dead", (-2, 2)))',
        },
        "zero, dead, no leaks": {
            "root(lower)": 'root(lower - model.unknown("zero", (-3, 2.8)))',
            "gain * pump": 'gain * (pump - model.unknown("dead", (-2, 2)))',
            'model.unknown("leak", (-0.05, 0.05), size=2)': "[0, 0]",
        },
        "zero, curve, no leaks": {
            "root(lower)": 'root(lower - model.unknown("zero", (-3, 2.8)))',
            "gain * pump": 'gain * pump ** model.unknown("curve", (0.5, 2))',
            'model.unknown("leak", (-0.05, 0.05), size=2)': "[0, 0]",
        },
        "zero, direct, no leaks": {
            "root(lower)": 'root(lower - model.unknown("zero", (-3, 2.8)))',
            "inflow = ": 'inflow = pump * model.unknown("direct", (-0.05, 0.05)) + ',
            'model.unknown("leak", (-0.05, 0.05), size=2)': "[0, 0]",
        },
        "learned outflow": {
            "outlet * root(lower) - leaks[1] * lower": 'model.learned("out", lower)',
            'outlet = model.unknown("outlet", (0.005, 0.3))': "",
            "size=2": "size=1",
        },
    },
    "emps": {
        "as written": {},
        "no offset": {'model.unknown("offset", (-20, 20), unit="N")': "0"},
        "asym": {"+ offset": '+ offset + model.unknown("asym", (-200, 200)) * ca.fabs(speed)'},
        "asym, quad": {
            "+ offset": '+ offset + model.unknown("asym", (-200, 200)) * ca.fabs(speed) + model.unknown("quad", (-2000, 2000)) * speed * ca.fabs(speed)'
        },
        "asym, spring": {
            "+ offset": '+ offset + model.unknown("asym", (-200, 200)) * ca.fabs(speed) + model.unknown("k", (-50, 50)) * position'
        },
        "learned": {
            'offset = model.unknown("offset", (-20, 20), unit="N")': 'offset = model.learned("rest", speed)',
            'model.unknown("viscous", (0, 500), unit="N s/m")': "0",
        },
    },
}


def compare(data: Path, folder: Path) -> None:
    print("| Plant | Equations | RMS on the other half |\n| --- | --- | --- |")
    for name, write in DATA_SETS.items():
        header, *rows = write(data, folder)[0].read_text().splitlines()
        halves = [folder / f"half{k}.csv" for k in range(2)]
        for path, part in zip(halves, np.array_split(rows, 2), strict=True):
            path.write_text("\n".join([header, *part]))
        for title, changes in CANDIDATES[name].items():
            text = (PLANTS / f"{name}.py").read_text()
            for old, new in changes.items():
                assert old in text, old
                text = text.replace(old, new)
            (model := folder / f"{name}.py").write_text(text)
            fits = [vglgen.fit(model, a, b, threads=1) for a, b in (halves, halves[::-1])]
            rms = np.sqrt(np.mean([[*fit.validation_rms.values()] for fit in fits], axis=0) ** 2)
            print(
                f"| {name} | {title} | {rms[0]:.3g} |",
                [(f.rms, f.validation_rms, round(f.seconds, 1), f.learned) for f in fits],
                flush=True,
            )
