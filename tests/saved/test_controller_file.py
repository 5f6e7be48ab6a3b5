"""The .vgl reader takes what vglgen wrote, and refuses the rest with its cause."""

import copy
import hashlib
import io
import json
import pickle
import re
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from export_support import everything, saved
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from running import command

from vglgen import Controller, InputError
from vglgen.export.source import controller_source
from vglgen.loop.drives import law_drive
from vglgen.saved.file import load, serialised

ODD_VALUES = [None, True, -1, 0, 1, 3, 10**9, 10**30, 0.5, -1e300, "NaN", "Infinity", "", "sin"]
ODD_VALUES += ["dense", "each", "pack", "item", "outer", "to_bits", [], [0], [[0, 1]], {}]
CODE = 'MARK */ int MARK; /* \n#include <MARK>\n\\\n??/ "{{ 6 * 7 }}MARK'


@cache
def original():
    return serialised(everything())


@cache
def members():
    with zipfile.ZipFile(io.BytesIO(original())) as archive:
        return json.loads(archive.read("controller.json")), archive.read("weights.f64")


def archive_of(document, weights=None, method=zipfile.ZIP_DEFLATED):
    """A file with a right checksum, made from docs/file-format.md."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", method, compresslevel=1) as archive:
        text = document if isinstance(document, bytes) else json.dumps(document)
        archive.writestr("controller.json", text)
        archive.writestr("weights.f64", members()[1] if weights is None else weights)
        archive.comment = bytes(64)
    body = content.getvalue()[:-64]
    return body + hashlib.sha256(body).hexdigest().encode()


def places(value, path=()):
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    return [(path, value), *(found for key in keys for found in places(value[key], (*path, key)))]


def altered(path, value):
    parent = document = copy.deepcopy(members()[0])
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    return archive_of(document)


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "a.vgl").write_bytes(content)
        return load(tmp_path / "a.vgl")

    return read


def test_a_file_reads_back_as_the_same_controller(tmp_path, read):
    again = load(saved(everything(), tmp_path))
    assert serialised(again) == original() == serialised(read(archive_of(members()[0])))
    assert controller_source(again, "double") == controller_source(everything(), "double")


def test_any_cut_or_changed_byte_is_refused(read):
    whole = original()
    for at in [*range(60), *range(60, len(whole), 37), *range(len(whole) - 220, len(whole))]:
        flipped = whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :]
        for content in (whole[:at], flipped):
            with pytest.raises(InputError, match="a.vgl is damaged"):
                read(content)


@pytest.mark.parametrize(
    "content, cause",
    [
        (lambda: altered(["format"], 3), "format 3.*Upgrade"),
        (lambda: archive_of({"format": 7, "unheard of": 1}), "format 7.*Upgrade"),
        (lambda: altered(["problem", "dt"], 1)[:-64] + original()[-64:], "changed after"),
        (lambda: archive_of(members()[0], members()[1][:-8]), "'dense'.*malformed"),
        (lambda: archive_of(members()[0], b"\xff" * len(members()[1])), "weight is not finite"),
        (lambda: archive_of(members()[0], method=zipfile.ZIP_BZIP2), "compressed"),
        (lambda: altered(["problem", "horizon"], 10**9), "step counts"),
        (lambda: altered(["problem", "name"], "a(void);int b"), "prefixes C symbols"),
        (lambda: altered(["policy", "nodes", -1, 0], "system"), "'system'.*unknown"),
        (lambda: archive_of(b'{"format": 1, "a": ' + b"[" * 10**5), "recursion"),
        (lambda: b"version https://git-lfs.github.com/spec/v1\n", "not a zip"),
    ],
)
def test_a_refusal_names_its_cause(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content())


def test_a_pickle_is_not_run(tmp_path, read):
    class Toucher:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    payload = pickle.dumps(Toucher())
    for content in (payload, archive_of(payload), archive_of(members()[0], payload)):
        with pytest.raises(InputError):
            read(content)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "document, cause",
    [
        (lambda: b" " * 70 * 2**20, "larger than 64 MB"),
        (lambda: b'{"format": 1, "a": [' + b"[]," * 20 * 10**6 + b"0]}", "more than"),
        (None, "larger than 128 MB"),
    ],
)
def test_an_oversized_file_is_refused_within_2_gb(tmp_path, document, cause):
    with (tmp_path / "a.vgl").open("wb") as file:
        file.write(archive_of(document())) if document else file.truncate(2**32)
    cap = "import resource; resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))"
    status, _, err = command("emit-c", tmp_path / "a.vgl", before=cap)
    assert status == 2 and cause in err


def test_no_text_in_a_file_becomes_code(read):
    texts = {}
    for path, value in places(members()[0]):
        if isinstance(value, str):  # one of each kind of place
            kind = [key for key in path if isinstance(key, str) or "nodes" not in path]
            texts[(*kind, *(path[path.index("nodes") + 2 :] if "nodes" in path else ()))] = path
    accepted = 0
    for path in texts.values():
        try:
            controller = read(altered(path, CODE))
        except InputError:
            continue
        accepted += 1
        for text in controller_source(controller, "float").values():
            code = re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)
            assert not re.search(r"\bMARK\b", code) and "??/" not in text, path
    assert accepted > 10


def refused_or_usable(read, content):
    try:
        controller = read(content)
        controller_source(controller, "float")
    except InputError:
        return
    system = controller.system
    assert law_drive(controller.loop.law)(np.zeros(system.ns), np.zeros(system.np)).shape == (3, 1)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data(), st.sampled_from(ODD_VALUES))
def test_a_file_with_any_field_replaced_is_refused_or_usable(read, data, value):
    paths = [path for path, _ in places(members()[0])[1:]]
    refused_or_usable(read, altered(data.draw(st.sampled_from(paths)), value))


@pytest.mark.parametrize("precision, error", [("double", 1e-9), ("float", 1e-4)])
def test_the_committed_format_1_file_gives_the_commands_that_it_gave(precision, error):
    file = (Path(__file__).parents[1] / "data") / "format1.vgl"
    steps = np.loadtxt(file.with_suffix(".csv"), delimiter=",", skiprows=1)
    controller = Controller(file, precision)
    commands = [controller(step[:2], step[2:3]).item() for step in steps]
    assert commands == pytest.approx(steps[:, 3], abs=error)
