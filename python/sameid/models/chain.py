"""Steps that are applied one after the other, and their settings by name."""

from collections import Counter
from typing import Any, ClassVar, Self

from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from sameid.core.errors import SameIdError, near
from sameid.core.estimator import Estimator


class Chain(Estimator):
    """Base of the models whose ``steps`` are transformers and then one that judges.

    Steps are named after their classes in lower case, as in ``set_params(gmm__n_components=64)``.
    """

    steps: tuple[Any, ...]
    _options: ClassVar[tuple[str, ...]] = ()
    """The constructor's keywords."""

    @property
    def named_steps(self) -> dict[str, Any]:
        """The steps by name. The second of one class ends in 2, and so on."""
        seen: Counter[str] = Counter()
        named = {}
        for step in self.steps:
            name = type(thawed(step)).__name__.lower()
            seen[name] += 1
            named[f"{name}{seen[name]}" if seen[name] > 1 else name] = step
        return named

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments; if ``deep``, also each step and each ``step__setting``."""
        options = {name: getattr(self, name) for name in self._options}
        settings: dict[str, Any] = {"steps": self.steps} | options
        for name, part in (self.named_steps | options).items() if deep else ():
            settings[name] = part
            if hasattr(part, "get_params"):
                settings |= {f"{name}__{key}": value for key, value in part.get_params().items()}
        return settings

    def set_params(self, **settings: Any) -> Self:
        """Replace steps by name, or change their settings as ``step__setting``."""
        for key, value in settings.items():
            known = self.get_params()
            if key not in known:
                raise SameIdError(f"the system has no setting {key!r}{near(key, known)}")
            name, _, setting = key.partition("__")
            if setting:
                known[name].set_params(**{setting: value})
            elif name in ("steps", *self._options):
                setattr(self, name, value)
            else:
                self.steps = tuple((self.named_steps | {name: value}).values())
            self._changed(name)
        return self

    def transform(self, X: Any) -> Any:
        """The samples as the last step sees them: frames, statistics or vectors."""
        self._check_fitted()
        for step in self.steps[:-1]:
            X = step.transform(X)
        return X

    def __sklearn_clone__(self) -> Self:
        options = {name: clone(getattr(self, name), safe=False) for name in self._options}
        return type(self)(*(clone(step, safe=False) for step in self.steps), **options)

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        options = ((name, getattr(self, name)) for name in self._options)
        models = [f"{name}={x!r}" for name, x in options if isinstance(x, Estimator)]
        return f"{type(self).__name__}({', '.join([*map(repr, self.steps), *models])})"

    def _changed(self, name: str) -> None:
        """Drop what was learnt under the old value of this step or option."""

    def _check_settings(self) -> None:
        for step in self.steps[:-1]:
            if not hasattr(step, "transform") or isinstance(step, type):
                raise SameIdError(
                    f"every step before the scorer must be a transformer; {step!r} is not"
                )
        for part in (*self.steps, *(getattr(self, name) for name in self._options)):
            if isinstance(part, Estimator):
                part._check_settings()


def thawed(step: Any) -> Any:
    """The step itself, if it is wrapped in a ``FrozenEstimator``."""
    return step.estimator if isinstance(step, FrozenEstimator) else step


def as_samples(X: Any) -> Any:
    """What ``fit`` was given, as something with a length."""
    if isinstance(X, str):
        raise SameIdError(f"X must be a list of samples, not the one text {X!r}")
    return X if hasattr(X, "__len__") else list(X)
