"""An exact search for one probe that reads a quarter of the bytes.

One probe against a large gallery waits on memory. A sketch of one byte a value gives an upper
bound of every score (csrc/scoring/sketch.hpp has the proof). The models with the highest bounds
are scored exactly; if the k-th of those scores beats the lowest of their bounds, nobody else can
reach it. Otherwise everyone is scored.
"""

import numpy as np

from sameid.core import native
from sameid.core.arrays import Array
from sameid.core.parallel import thread_count
from sameid.scoring.engine import Trials
from sameid.scoring.roster import Roster

_LEAST_VALUES = 2**21  # a smaller gallery stays in the cache
_WIDTHS = range(24, 2049)  # narrower rows save little, and wider ones have loose bounds
_PRICE = 3  # of making a sketch, in plain searches; a gallery that is asked once never pays it


def best_of(trials: Trials, k: int, roster: Roster | None) -> tuple[Array, Array]:
    """``trials.best(k)``, to the bit."""
    models, listed = trials.models, 4 * k + 100
    if (
        models.vectors.size < _LEAST_VALUES
        or models.vectors.shape[1] not in _WIDTHS
        or len(trials.probes) != 1
        or len(models) < 20 * listed
        or trials.scorer._tile is not None
        or roster is None
        or models is not roster.models
    ):
        return trials.best(k)
    room = roster.room
    room.sketch_credit = min(room.sketch_credit + 1, 10 * _PRICE)
    if room.sketch_credit <= _PRICE:
        return trials.best(k)
    bounds, rows = trials.best(listed, _sketch_of(roster))
    rows = np.sort(rows[0])  # so that ties still go to the earlier model
    scores, places = Trials(
        trials.scorer, models.select(rows), trials.probes, trials.probe_norm
    ).best(k)
    if scores[0, -1] > bounds[0, -1]:
        return scores, rows[places]
    room.sketch_credit -= _PRICE  # a gallery that keeps failing, as one of copies does, tries less
    return trials.best(k)


def _sketch_of(roster: Roster) -> Array:
    """Rows are only appended, so threads that extend it at once write the same values."""
    room, vectors = roster.room, roster.models.vectors
    sketch = room.sketch
    if sketch is None:
        sketch = room.sketch = native.make_sketch(vectors, thread_count())
    elif len(sketch) < len(vectors):
        more = native.make_sketch(vectors[len(sketch) :], thread_count())
        sketch = room.sketch = room.extend("sketch", sketch, more)
    return sketch[: len(vectors)]
