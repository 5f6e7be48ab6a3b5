"""Users' text, made safe as C identifiers and comments."""

import re
import unicodedata
from collections.abc import Iterable

from vglgen.problem import Problem


def identifiers(names: Iterable[str]) -> list[str]:
    """Distinct upper-case ASCII endings for macro names, as near to the names as can be."""
    found: list[str] = []
    for name in names:
        letters = (c if c.isascii() else _spelled(c) for c in unicodedata.normalize("NFKD", name))
        stem = re.sub(r"[^A-Z0-9]+", "_", "".join(letters).upper()).strip("_")[:40] or "SIGNAL"
        candidate, copies = stem, 1
        while candidate in found:
            copies += 1
            candidate = f"{stem}_{copies}"
        found.append(candidate)
    return found


def _spelled(character: str) -> str:
    """θ as THETA; an accent as nothing."""
    if unicodedata.combining(character):
        return ""
    return f"_{unicodedata.name(character, '_').split()[-1]}_" if character.isalpha() else "_"


def comment(text: str) -> str:
    """One line that cannot end a comment, start one, form a trigraph or splice two lines."""
    line = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=[*/])|(?<=\?)(?=\?)", " ", line).replace("\\", "\u29f5")


def macros(problem: Problem) -> dict[str, list[str]]:
    """The names of the indices of `x`, `u`, `p` and `y`."""
    groups = {"x": problem.states, "u": problem.controls, "p": problem.told, "y": problem.sensors}
    return {
        key: [f"{problem.name}_{key}_{n}".upper() for n in identifiers(s.name for s in signals)]
        for key, signals in groups.items()
    }
