"""Finding a gallery's people by name."""

from collections.abc import Hashable, Sequence

import numpy as np

from sameid.core.arrays import Array


class NameIndex:
    """Positions by name. Each name has a serial number, which removals do not change."""

    def __init__(self, names: Array) -> None:
        self.serial_of: dict[Hashable, int] = {}
        self.serials = np.empty(0, np.int64)
        self.append(names)

    def append(self, names: Array) -> None:
        serials = np.arange(len(names)) + (self.serials[-1] + 1 if len(self.serials) else 0)
        self.serial_of.update(zip(names, serials.tolist(), strict=True))
        self.serials = np.concatenate([self.serials, serials])

    def delete(self, names: Sequence[Hashable], positions: Array) -> None:
        for name in names:
            del self.serial_of[name]
        self.serials = np.delete(self.serials, positions)

    def find(self, names: Sequence[Hashable]) -> Array:
        serials = np.array([self.serial_of.get(name, -1) for name in names], np.int64)
        return np.where(serials < 0, -1, np.searchsorted(self.serials, serials))
