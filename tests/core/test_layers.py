"""Imports and includes point one way."""

import ast
import re
from pathlib import Path

import sameid

LAYERS = "core; reference scoring; models; evaluation features; io; experiment; extras; cli"
LEVELS = {name: level for level, names in enumerate(LAYERS.split(";")) for name in names.split()}


def layers_used(source):
    """By any form of import, or through a top-level name such as ``sameid.GMM``."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names=names):
                paths = [x.name for x in names]
            case ast.ImportFrom(module=module, names=names, level=level):
                assert not level, "imports are absolute"
                paths = [f"{module}.{x.name}" for x in names]
            case ast.Attribute(value=ast.Name(id="sameid"), attr=name) if name in sameid.__all__:
                paths = [f"sameid.{name}"]
            case _:
                paths = []
        for name in (x.split(".")[1] for x in paths if x.startswith("sameid.")):
            yield name if name in LEVELS else getattr(sameid, name).__module__.split(".")[1]


def test_every_form_of_import_is_seen():
    source = "import sameid.io.text; from sameid import GMM, cli; sameid.run(); import numpy.core"
    assert [*layers_used(source)] == ["io", "models", "cli", "experiment"]


def test_imports_point_one_way():
    root, checked = Path(sameid.__file__).parent, 0
    for path in {*root.rglob("*.py")} - {*root.glob("__*.py")}:
        layer = path.relative_to(root).parts[0].removesuffix(".py")
        for other in layers_used(path.read_text(encoding="utf-8")):
            checked += 1
            assert other == layer or LEVELS[other] < LEVELS[layer], f"{path} uses {other}"
            assert other != "reference" or layer == "reference", path
    assert checked > 100


def test_a_kernel_includes_only_its_own_folder_and_base():
    paths = [*Path(__file__).parents[2].glob("csrc/*/*pp")]
    assert paths
    for path in paths:
        source = path.read_text(encoding="utf-8")
        assert {*re.findall(r'#include "(\w+)', source)} <= {"base", path.parent.name}, path
        assert not re.search("#include <(pybind11|Python)", source), path
