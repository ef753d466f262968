"""More training data from the recordings that there are: other channels, and other voices."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import soxr

from sameid.core.arrays import Array, blocks
from sameid.core.errors import SameIdError, check_count, check_number, quietly
from sameid.core.estimator import Transformer, generator
from sameid.core.parallel import parallel_map
from sameid.core.reporting import remark, stage
from sameid.features.audio import Audio, read_audio
from sameid.features.channels import through_a_channel
from sameid.features.mfcc import MFCC

_BATCH_RECORDINGS = 64
_MOST_ADDED = 4  # copies of a recording, to reach min_copies


class Augment(Transformer):
    """A step of a speech ``System`` that gives the steps after it altered copies to train on.

    Each training recording gets, on average, ``channels`` copies through a simulated room,
    microphone, line or codec, and one at each of ``speeds``, which counts as another person's.
    A small corpus gets up to 4 each, towards ``min_copies`` in all. Of more than ``max_samples``
    recordings, a random share of the people is copied. Other samples pass through unchanged.
    Unless the system begins with ``MFCC`` there is no sound to alter, and no copy is made.
    """

    def __init__(
        self,
        channels: float = 1,
        speeds: Sequence[float] = (0.9, 1.1),
        *,
        min_copies: int = 600,
        max_samples: int = 5000,
        random_state: int | None = 0,
    ) -> None:
        self.channels = channels
        self.speeds = speeds
        self.min_copies = min_copies
        self.max_samples = max_samples
        self.random_state = random_state

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, X: Any, y: object = None) -> Self:
        """Nothing to learn."""
        return self

    def transform(self, X: Any) -> Any:
        """The samples as they are."""
        return X

    def copies(
        self, earlier: Sequence[Any], items: Sequence[Any], people: Array
    ) -> tuple[list[Any], Array]:
        """Batches of copies after the fitted ``earlier`` steps, and each copy's person.

        ``people`` numbers the items' people from 0; new voices get the numbers that follow.
        """
        if not earlier or not isinstance(front_end := earlier[0], MFCC):
            remark("no altered copies: they are made of sound, and this system does not read any")
            return [], np.empty(0, np.int64)
        rng, count, items = generator(self.random_state), people.max() + 1, list(items)
        drawn = rng.random(count) * len(items) < self.max_samples
        chosen = np.flatnonzero(drawn[people[: len(items)]])
        jobs = list(zip(chosen.tolist(), rng.spawn(len(chosen)), strict=True))
        channels = self.channels and max(
            self.channels, min(_MOST_ADDED, self.min_copies / len(items))
        )
        alter = partial(self._altered, items, front_end.channel, channels)
        batches, owners = [], []
        with stage("altered copies", len(jobs)) as advance, quietly():
            for part in blocks(len(jobs), _BATCH_RECORDINGS):
                made = parallel_map(alter, jobs[part])
                rows = [
                    (people[row] + voice * count, x)
                    for (row, _), own in zip(jobs[part], made, strict=True)
                    for voice, x in own
                ]
                samples, failures = front_end.extract([x for _, x in rows])  # some are too short
                owners += [
                    owner for number, (owner, _) in enumerate(rows) if number not in failures
                ]
                if samples:
                    for step in earlier[1:]:
                        samples = step.transform(samples)
                    batches.append(samples)
                advance(part.stop - part.start)
        return batches, np.array(owners, np.int64)

    def _altered(
        self,
        items: Sequence[Any],
        channel: int | None,
        copies: float,
        job: tuple[int, np.random.Generator],
    ) -> list[tuple[int, Audio]]:
        """One recording's copies, each with its voice: 0 for its own."""
        row, rng = job
        count = int(copies + rng.random())
        if not count and not len(self.speeds):
            return []
        sound, rate = read_audio(items[row], channel)
        sounds = [(0, through_a_channel(sound, rate, rng)) for _ in range(count)]
        sounds += [
            (voice, soxr.resample(sound, rate * speed, rate, "MQ"))
            for voice, speed in enumerate(self.speeds, 1)
        ]
        # The front end may ask for a later channel, so the one sound stands in all up to it.
        return [
            (voice, Audio(np.broadcast_to(x[:, None], (len(x), (channel or 0) + 1)), rate))
            for voice, x in sounds
        ]

    def _check_settings(self) -> None:
        check_number("channels", self.channels, most=20)
        check_count("min_copies", self.min_copies, 0)
        check_count("max_samples", self.max_samples)
        if not isinstance(self.speeds, list | tuple) or not all(
            isinstance(x, int | float) and 0.5 <= x <= 2 and x != 1 for x in self.speeds
        ):
            raise SameIdError(
                f"speeds must be a list of factors from 0.5 to 2 other than 1, not {self.speeds!r}"
            )
