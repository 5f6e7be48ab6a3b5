"""The stages of a controller's step. `ControlLaw` puts them in order."""

from typing import NamedTuple

import casadi as ca

from vglgen.compiler.trace import Trace

Ports = dict[str, ca.SX]  # vectors by name: "y", "x", "p", "wanted", "u", and each field of memory


class Field(NamedTuple):
    """A vector that a stage keeps from one step to the next."""

    name: str
    about: str
    elements: tuple[str, ...]
    in_loop: bool = True  # False if it has no effect on small motions about rest


class Stage:
    """A pure function of named vectors. What it returns replaces those of the same names.

    It becomes one function of the emitted C, under its `name` and with `about` as its comment.
    """

    name: str
    about: str
    fields: tuple[Field, ...] = ()
    needs_sound_input = False  # on a NaN or an infinity, it leaves its memory as it is

    def view(self, ports: Ports) -> Ports:
        """Vectors that later stages read, and that are only other names for its memory."""
        return {}

    def start(self, ports: Ports) -> Ports:
        """Its memory after a reset, when the command `u` has been applied for a long time."""
        return {field.name: ca.SX.zeros(len(field.elements)) for field in self.fields}

    def __call__(self, ports: Ports, trace: Trace | None = None) -> Ports:
        raise NotImplementedError
