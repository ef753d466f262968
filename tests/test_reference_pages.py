"""docs/api.md, commands.md and equations.md say what the code does."""

import inspect
import pkgutil
import re
from dataclasses import fields
from operator import attrgetter
from pathlib import Path

import pytest
from typer.main import get_command

import sameid
from sameid import extras
from sameid.cli import app

ROOT = Path(__file__).parents[1]
API, COMMANDS, EQUATIONS = (
    (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8")
    for name in ("api", "commands", "equations")
)
PUBLIC = {name: module for module in (sameid, extras) for name in module.__all__}
SHORTHANDS = {
    "plots": "sameid.evaluation.plots",
    "Ranking": "sameid.evaluation.identification.Ranking",
    "Roc": "sameid.evaluation.roc.Roc",
}
NOT_CONSTRUCTED = "Candidate", "Decision", "Evaluation", "Gallery"


def spans(text):
    """What stands between backticks, each on one line."""
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", text)]


def signatures(text):
    return [found.groups() for x in spans(text) if (found := re.fullmatch(r"([\w.]+)\((.*)\)", x))]


def rows(text, *headings):
    """The rows, by heading, of each table that has these headings."""
    for table in re.findall(r"(?m)(?:^\|.*\n)+", text):
        head, _, *body = ([x.strip() for x in line.split("|")[1:-1]] for line in table.splitlines())
        if {*headings} <= {*head}:
            yield from (dict(zip(head, cells, strict=True)) for cells in body)


def resolved(name):
    first, dot, rest = name.partition(".")
    start = f"{PUBLIC[first].__name__}.{first}" if first in PUBLIC else SHORTHANDS.get(first, first)
    return pkgutil.resolve_name(start + dot + rest)


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [(x.name, x.kind, x.default) for x in found if x.name != "self"]


def test_every_public_name_is_on_the_api_page():
    printed = {name for name, _ in signatures(API)}
    for name in PUBLIC:
        error = isinstance(thing := resolved(name), type) and issubclass(thing, Exception)
        assert name in (spans(API) if error or name in NOT_CONSTRUCTED else printed)


def test_every_call_on_the_api_page_is_the_signature():
    for name, printed in signatures(API):
        assert parameters(eval(f"lambda {printed}: 0")) == parameters(resolved(name)), name


@pytest.mark.parametrize("name", [x for x in PUBLIC if isinstance(resolved(x), type)])
def test_public_methods_show_their_signatures(name):
    """Names that are imported for type checking alone must stay in quotes there."""
    for method, function in inspect.getmembers(resolved(name), inspect.isfunction):
        if method == "__init__" or not method.startswith("_"):
            assert isinstance(inspect.signature(function), inspect.Signature)


def test_the_fitted_attributes_are_those_of_their_classes():
    entries = re.findall(r"(?m)^- `(\w+)\((.*(?:\n  .*)*)", API)
    listed = [(name, x) for name, text in entries for x in re.findall(r"`([a-z_]+_)`", text)]
    assert listed
    for name, attribute in listed:
        bases = [x for x in resolved(name).__mro__ if x.__module__.startswith("sameid")]
        assert re.search(rf"self\.{attribute}\b", "".join(map(inspect.getsource, bases))), name


@pytest.mark.parametrize("name", ["Candidate", "Decision"])
def test_the_fields_of_an_answer_are_listed(name):
    (row,) = (x for x in rows(API, "Result", "Fields") if x["Result"] == f"`{name}`")
    assert spans(row["Fields"]) == [x.name for x in fields(resolved(name))]


def test_the_measures_of_an_evaluation_are_listed():
    listed = {x for row in rows(API, "When") for x in spans(row["`Evaluation` has"])}
    inner = {"llr_roc", "resamples"}
    assert listed - {"low", "high"} == {x.name for x in fields(sameid.Evaluation)} - inner


COMMAND_OF = get_command(app).commands
SECTIONS = dict(re.findall(r"(?ms)^## ([a-z]+)\n(.*?)(?=^## )", COMMANDS))


def test_the_commands_are_those_of_the_page():
    assert [*SECTIONS] == [*COMMAND_OF]
    for name, section in SECTIONS.items():
        assert section.split()[:2] == ["sameid", name]


@pytest.mark.parametrize("name", COMMAND_OF)
def test_the_options_and_their_defaults_are_those_of_the_page(name):
    listed = [*rows(SECTIONS[name], "Option")] + [
        row
        for row in rows(COMMANDS, "Option", "Commands")
        if (name in spans(row["Commands"])) != row["Commands"].startswith("all but")
    ]
    flags = [[span.split()[0] for span in spans(row["Option"])] for row in listed]
    options = [x for x in COMMAND_OF[name].params if x.param_type_name == "option"]
    assert sorted(flags) == sorted(x.opts for x in options)

    for option in options:
        row = listed[flags.index(option.opts)]
        default = row["Default"]
        assert "repeats" in row["Meaning"] or not option.multiple, option.opts
        if option.required or option.is_flag:
            assert default == ("required" if option.required else "off"), option.opts
        elif option.default is None:  # the page may say in words what happens
            assert not re.fullmatch("required|off|`[^`]*`", default), option.opts
        else:
            value = option.default
            assert default == f"`{value:{'' if isinstance(value, str) else 'g'}}`", option.opts


def test_the_environment_variables_are_those_of_the_page():
    sources = "".join(x.read_text(encoding="utf-8") for x in ROOT.glob("python/sameid/**/*.py"))
    listed = {x for row in rows(COMMANDS, "Variable") for x in spans(row["Variable"])}
    assert listed - {"TMPDIR"} == {*re.findall(r'environ\.get\("(\w+)"', sources)}


def named_in(column):
    names = [x for row in rows(EQUATIONS, column) for x in spans(row[column])]
    assert names
    return names


def test_the_equations_name_public_things():
    for name in named_in("Public"):
        assert name.partition(".")[0] in PUBLIC
        resolved(name)


def test_the_equations_name_python_that_exists():
    for place in named_in("Python"):
        file, name = place.split(":")
        module = resolved("sameid." + file.removesuffix(".py").replace("/", "."))
        assert inspect.unwrap(attrgetter(name)(module)).__module__ == module.__name__, place
    for name in named_in("NumPy"):
        assert callable(resolved(f"sameid.reference.{name}"))


def test_the_equations_name_cpp_that_exists():
    for place in named_in("C++"):
        file, name = place.split(":")
        source = (ROOT / "csrc" / file).read_text(encoding="utf-8")
        assert re.search(rf"(?m)^\w.*\b{name}\(", source), place  # a definition is not indented
