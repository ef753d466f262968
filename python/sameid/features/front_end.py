"""What the front ends share: files in parallel, and every failure reported at once."""

import os
from collections.abc import Callable, Iterable
from typing import Any

from sameid.core.errors import SameIdError, UnusableSamples
from sameid.core.estimator import Transformer
from sameid.core.parallel import parallel_map
from sameid.core.reporting import stage


class FrontEnd(Transformer):
    """Base of the steps that read the user's files. They work unfitted."""

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def transform(self, X: Any) -> Any:
        """The features of each item. If any cannot be used, ``UnusableSamples`` lists them all."""
        features, failures = self.extract(X)
        if failures:
            raise UnusableSamples(failures)
        return features

    def extract(self, X: Any) -> tuple[Any, dict[int, str]]:
        """The features of the usable items, and by position why each of the others failed."""
        raise NotImplementedError

    def check(self, X: Any) -> dict[int, str]:
        """Those failures of ``extract`` that the files' headers show."""
        raise NotImplementedError


def as_items(X: Any) -> list[Any]:
    """A list of samples; a lone one is a list of one."""
    return [X] if isinstance(X, str) or not isinstance(X, Iterable) else list(X)


def attempt_each(
    function: Callable[[Any], Any],
    items: list[Any],
    name: str,
    source: Callable[[Any], Any] = lambda item: item,
) -> tuple[list[Any], dict[int, str]]:
    """The results for the items that ``function`` accepts, and by position why not the rest.

    A reason begins with the name of the item's ``source``.
    """

    def attempt(item: Any) -> Any:
        try:
            return function(item)
        except SameIdError as error:
            return error.with_traceback(None)

    results, failures = [], {}
    with stage(name, len(items)) as advance:
        for position, result in enumerate(parallel_map(attempt, items)):
            if isinstance(result, SameIdError):
                failures[position] = f"{name_of(source(items[position]), position)}: {result}"
            else:
                results.append(result)
            advance(1)
    return results, failures


def name_of(item: object, position: int) -> str:
    """How messages refer to a sample."""
    return os.fsdecode(item) if isinstance(item, str | os.PathLike) else f"sample {position}"
