"""The base of every model: scikit-learn's conventions, and values derived from fitted state."""

from collections.abc import Callable, Hashable
from typing import Any, Self

import numpy as np
from sklearn import exceptions
from sklearn.base import BaseEstimator, TransformerMixin, clone

from sameid.core.errors import SameIdError, check_count


class NotFittedError(SameIdError, exceptions.NotFittedError):
    """A model was used before ``fit``."""


class Estimator(BaseEstimator):
    """Settings in the constructor; fitted state in attributes that end in ``_``.

    Fitted arrays are read-only and never changed in place, so a shallow copy is a snapshot.
    """

    def __setattr__(self, name: str, value: Any) -> None:
        if name.endswith("_") and isinstance(value, np.ndarray):
            value = value.view()
            value.flags.writeable = False
        super().__setattr__(name, value)
        self.__dict__["_derived"] = {}

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_derived"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, value)

    def __sklearn_clone__(self) -> Self:
        # A fitted model among the settings, such as a GMM to start from, is itself a setting.
        settings = {
            name: value if is_fitted(value) else clone(value, safe=False)
            for name, value in self.get_params(deep=False).items()
        }
        return type(self)(**settings)

    def _check_settings(self) -> None:
        """Refuse settings that make no sense. A ``System`` asks all its steps before long work."""

    def _check_init(self, setting: str, size_of: Callable[[Any], int]) -> None:
        """Refuse an ``init`` that is not a fitted model of this class, of the size that is set."""
        if self.init is None:
            return
        if not isinstance(self.init, type(self)) or not is_fitted(self.init):
            raise SameIdError(
                f"init must be a fitted {type(self).__name__}, as from_parameters gives"
            )
        if (size := getattr(self, setting)) not in (None, size_of(self.init)):
            raise SameIdError(f"{setting} is {size}, but init has {size_of(self.init)}")

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")

    def __sklearn_is_fitted__(self) -> bool:
        return any(name.endswith("_") for name in vars(self))


class Transformer(TransformerMixin, Estimator):
    """A model with ``transform``, which can be a step of a ``System`` or of a ``Pipeline``."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__(auto_wrap_output_keys=None)  # outputs need not be tables


def is_fitted(thing: object) -> bool:
    """Whether this is one of sameid's models, and fitted."""
    return isinstance(thing, Estimator) and thing.__sklearn_is_fitted__()


def derived[Value](method: Callable[..., Value]) -> Callable[..., Value]:
    """Remember a method's results until an attribute of the model is set. They are never saved."""

    def remembered(self: Estimator, *arguments: Hashable) -> Value:
        known, key = self.__dict__.setdefault("_derived", {}), (method, arguments)
        if key not in known:
            self._check_fitted()
            known[key] = method(self, *arguments)
        return known[key]

    return remembered


def generator(random_state: Any) -> np.random.Generator:
    """NumPy's generator for a ``random_state`` setting."""
    if not isinstance(random_state, np.random.Generator | np.random.RandomState):
        check_count("random_state", random_state, 0, optional=True)
    return np.random.default_rng(random_state)
