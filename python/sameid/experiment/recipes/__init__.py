"""Recipes: systems written in TOML, one table for each step. See docs/systems.md."""

import itertools
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from sklearn.frozen import FrozenEstimator

from sameid.core.errors import SameIdError, check_choice, near, warn
from sameid.io.files import PathLike
from sameid.io.models import load
from sameid.io.protocol import MODES
from sameid.io.storage import CLASSES, class_named
from sameid.io.text import read_text
from sameid.models.chain import Chain
from sameid.models.classifier import AttributeClassifier
from sameid.models.first_samples import FirstSampleNorm
from sameid.models.gmm import GMM
from sameid.models.normalization import ScoreNorm
from sameid.models.system import System
from sameid.scoring.scorer import Scorer

_FOLDER = Path(__file__).parent
DEFAULTS = {"speech": "blend", "face": "local-isv", "embedding": "best", "features": "blend"}
"""The recipe for each kind of data when none is named."""
ATTRIBUTE_DEFAULTS = {"speech": "gmm", "face": "ivector-svm", "embedding": "svm", "features": "gmm"}
_BORROWED = {"features": "speech"}  # the same recipes, with [featurefiles] in place of [mfcc]

Tables = dict[str, dict[str, Any]]


def recipe(name: PathLike, kind: str = "speech") -> System:
    """An unfitted ``System`` for this kind of data, from a recipe's name or a TOML file.

    The kinds are ``speech``, ``face``, ``embedding``, and ``features`` for files of frames.
    """
    tables = _tables(_file_of(name, kind), kind)
    for step, setting in ("choice", "candidates"), ("blend", "branches"):
        if isinstance(names := tables.get(step, {}).get(setting), list):
            for inner in names:
                check_choice(f"{name}: each of the {setting}", inner, recipe_names(kind))
            tables[step][setting] = {x: _after(recipe(x, kind), tables) for x in names}
    return _built(System, name, tables)


def attribute_recipe(name: PathLike, kind: str = "speech") -> AttributeClassifier:
    """An unfitted classifier, from the name of a recipe for attributes, or a TOML file."""
    tables = _tables(_file_of(name, kind, attribute=True), kind, attribute=True)
    tables.pop("norm", None)  # a cohort is of other people, and there are no other classes
    return _built(AttributeClassifier, name, tables)


def _built[Steps: Chain](chain: type[Steps], name: PathLike, tables: Tables) -> Steps:
    norm = tables.pop("norm", None)
    try:
        trained = {step: _trained(step, Path(name), tables) for step in tables}
        model = chain(*(trained[step] or _step_class(step)() for step in tables))
        if norm is not None:
            model.set_params(norm=FirstSampleNorm() if "per_person" in norm else ScoreNorm())
        for step, settings in zip(
            [*model.named_steps, "norm"], [*tables.values(), norm or {}], strict=True
        ):
            configure(model, {f"{step}.{key}": value for key, value in settings.items()})
        model._check_settings()
    except SameIdError as error:
        raise SameIdError(f"{name}: {error}") from None
    return model


def _trained(step: str, source: Path, tables: Tables) -> FrozenEstimator | None:
    """The model that a step's ``from`` names. It is used as it is, so its table is emptied."""
    if (file := tables[step].get("from")) is None:
        return None
    tables[step] = {}
    if type(model := load(source.parent / str(file))) is not _step_class(step):
        raise SameIdError(
            f"[{step}] cannot come from {file}, which holds a {type(model).__name__}; sameid"
            " convert --step takes one step out of a system"
        )
    return FrozenEstimator(model)


def _after(system: System, outer: Tables) -> System:
    """The system without those leading steps that the recipe around it supplies."""
    shared = itertools.takewhile(outer.__contains__, system.named_steps)
    return System(*system.steps[len(list(shared)) :], norm=system.norm)


def choose_systems[Steps: Chain](
    names: Sequence[str], settings: Mapping[str, Any], kind: str, make: Callable[[str, str], Steps]
) -> dict[str, Steps]:
    """What ``make`` gives for each name (or for the default), with those settings that it has."""
    return _configured([(Path(x).stem, make(x, kind)) for x in names or ["default"]], settings)


def choose_bimodal[Steps: Chain](
    names: Sequence[str], settings: Mapping[str, Any], make: Callable[[str, str], Steps]
) -> dict[str, Steps]:
    """The same for faces and voices together, named ``face-NAME`` and ``voice-NAME``.

    ``face:NAME`` or ``voice:NAME`` is for one of them, and a bare name for each that has it.
    """
    chosen: dict[str, list[str]] = {mode: [] for mode in MODES}
    shipped = {x: recipe_names(kind, make is not recipe) for x, kind in MODES.items()}
    for given in names:
        mode, _, name = given.partition(":")
        if mode in MODES:
            chosen[mode].append(name)
            continue
        takers = [x for x in MODES if given in ("default", *shipped[x])]
        if not takers:
            known = dict.fromkeys(x for own in shipped.values() for x in own)
            raise SameIdError(
                f"there is no face or voice system {given!r}{near(given, known)}"
                " (give a TOML file as face:FILE or voice:FILE)"
            )
        for mode in takers:
            chosen[mode].append(given)
    named = [
        (f"{mode}-{Path(name).stem}", make(name, kind))
        for mode, kind in MODES.items()
        for name in chosen[mode] or ["default"]
    ]
    return _configured(named, settings)


def _configured[Steps: Chain](
    named: list[tuple[str, Steps]], settings: Mapping[str, Any]
) -> dict[str, Steps]:
    systems: dict[str, Steps] = {}
    for name, system in named:
        if name in systems or name == "fusion":
            raise SameIdError(
                f"the name {name!r} is taken; give each system once, under its own name"
            )
        systems[name] = system
    for key, value in settings.items():
        step = key.partition(".")[0]
        takers = [x for x in systems.values() if step in x.named_steps or step == "norm"]
        if not takers:
            known = {setting: None for x in systems.values() for setting in settings_of(x)}
            raise SameIdError(f"no chosen system has the setting {key!r}{near(key, known)}")
        for system in takers:
            configure(system, {key: value})
    for system in systems.values():
        system._check_settings()
    return systems


def recipe_names(kind: str, attribute: bool = False) -> list[str]:
    """The shipped recipes for a kind of data: those that compare people, or that classify."""
    return sorted(path.stem for path in _folder(kind, attribute).glob("*.toml"))


def _folder(kind: str, attribute: bool) -> Path:
    return _FOLDER / _BORROWED.get(kind, kind) / ("attribute" if attribute else "")


def settings_of(system: Chain) -> dict[str, Any]:
    """Every setting of every step, as ``step.setting``."""
    return {
        key.replace("__", "."): list(value) if isinstance(value, dict) else value
        for key, value in system.get_params().items()
        if "__" in key and not hasattr(value, "get_params")
    }


def configure(system: Chain, settings: Mapping[str, Any]) -> None:
    """Change settings named ``step.setting``. The text ``none`` stands for ``None``."""
    for key, value in settings.items():
        if key.startswith("norm.") and isinstance(system, System) and system.norm is None:
            system.norm = ScoreNorm()
        step, _, setting = key.partition(".")
        owner = system.named_steps.get(step)
        if setting.partition(".")[0] == "ubm" and getattr(owner, "ubm", False) is None:
            system.set_params(**{f"{step}__ubm": GMM()})  # so that it has settings to change
        if setting == "ubm" and isinstance(value, dict):
            configure(system, {f"{key}.{name}": inner for name, inner in value.items()})
            continue
        if key not in (known := settings_of(system)):
            raise SameIdError(f"there is no setting {key!r}{near(key, known)}")
        none = isinstance(value, str) and value.lower() == "none"
        system.set_params(**{key.replace(".", "__"): None if none else value})


def _step_class(name: str) -> type:
    bare = name if name in map(str.lower, CLASSES) else re.sub(r"\d+$", "", name)
    classes = {  # scikit-learn's are slow to import
        known.lower(): class_named(known)
        for known, module in CLASSES.items()
        if module == "sameid" or known.lower() == bare
    }
    steps = {key: x for key, x in classes.items() if hasattr(x, "transform") or _judges(x)}
    if bare not in steps or bare in ("system", "attributeclassifier", "calibration", "rule"):
        raise SameIdError(f"there is no step [{name}]{near(name, steps)}")
    return steps[bare]


def _judges(step: type) -> bool:
    """Whether it can be the last step."""
    return issubclass(step, Scorer) or hasattr(step, "decision_function")


def _file_of(name: PathLike, kind: str, attribute: bool = False) -> Path:
    check_choice("kind", kind, DEFAULTS)
    if Path(name).suffix.lower() == ".toml":
        return Path(name)
    name = (ATTRIBUTE_DEFAULTS if attribute else DEFAULTS)[kind] if name == "default" else name
    if name not in (known := recipe_names(kind, attribute)):
        sort = f"{kind} classifier" if attribute else f"{kind} system"
        raise SameIdError(f"there is no {sort} {name!r}{near(name, known)}")
    return _folder(kind, attribute) / f"{name}.toml"


def _tables(path: Path, kind: str, attribute: bool = False) -> Tables:
    """A recipe's tables, merged into those that it extends."""
    try:
        given = {key.lower(): value for key, value in tomllib.loads(read_text(path)).items()}
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SameIdError(f"{path} is not valid TOML: {error}") from None
    base = given.pop("extends", None)
    for key, value in given.items():
        if not isinstance(value, dict):
            raise SameIdError(f"{path}: {key} must stand under a step's heading, such as [gmm]")
    if kind == "features" and "mfcc" in given:
        if given.pop("mfcc") and _FOLDER not in path.parents:
            warn(f"{path}: the files hold features already, so [mfcc] is not used")
        given = {"featurefiles": {}} | given
    if base is None:
        return given
    above = [f"../{x}" for x in recipe_names(kind)] * attribute  # a classifier may extend a system
    check_choice(f"{path}: extends", base, [*recipe_names(kind, attribute), *above])
    attribute &= base not in above
    tables = _tables(_file_of(Path(base).name, kind, attribute), kind, attribute)
    steps = [step for step in tables if step != "norm"]
    # New steps go in before the scorer, or replace it if they end in one.
    if added := [step for step in given if step not in tables and step != "norm"]:
        scorer = tables.pop(steps[-1])
        tables |= {step: {} for step in added}
        if not _judges(_step_class(added[-1])):
            tables[steps[-1]] = scorer
    return {step: tables.get(step, {}) | given.get(step, {}) for step in tables | given}
