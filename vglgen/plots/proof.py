"""The report's section on a proof, with maps of the proved region."""

import base64

import numpy as np
from markupsafe import Markup
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from vglgen.compiler.templates import render
from vglgen.plots.drawing import GREEN, RED, label, legend, panels, saved, styled
from vglgen.problem import Signal
from vglgen.proof.certificate import Certificate
from vglgen.proof.claim import percent

_COLOURS = {"proved": GREEN, "refuted": RED, "open": "#e5e7eb"}
_PARTLY = 0.6  # the most colour for a pixel with any unproved start, so that a thin gap shows


def section(certificate: Certificate, replay: str | None) -> Markup:
    with styled():
        picture = saved(_maps(certificate), "png") if certificate.maps else b""
    return Markup(
        render(
            "proof.html.j2",
            findings=certificate.findings,
            fingerprint=certificate.controller,
            picture=base64.b64encode(picture).decode(),
            replay=replay,
            percent=percent,
        )
    )


def _maps(certificate: Certificate) -> Figure:
    figure, grid = panels(len(certificate.maps), 3, 2.4)
    for axes, each in zip(grid, certificate.maps, strict=True):
        across, up = (certificate.findings.region[i] for i in each.axes)
        proved, refuted = np.array([each.proved, each.refuted]) / 100
        proved = np.where(proved < 1, _PARTLY * proved, 1)
        shares = np.stack([proved, refuted, 1 - proved - refuted], axis=-1)
        image = (shares @ np.array([to_rgb(colour) for colour in _COLOURS.values()])).clip(0, 1)
        extent = across.low, across.high, up.low, up.high
        axes.imshow(image, origin="lower", extent=extent, aspect="auto", interpolation="nearest")
        axes.set_xlabel(label(Signal(across.name, across.unit)))
        if up is across:
            axes.set_yticks([])
        else:
            axes.set_ylabel(label(Signal(up.name, up.unit)))
    for name, colour in _COLOURS.items():
        grid[0].plot([], [], "s", color=colour, label=name)
    legend(figure)
    return figure
