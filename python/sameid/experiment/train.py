"""Training and calibrating a system for use, on all of the data."""

from collections.abc import Mapping
from typing import Any

from sameid.core.errors import SameIdError
from sameid.core.reporting import remark
from sameid.experiment.cache import caching
from sameid.experiment.corpus import corpora, training_protocol
from sameid.experiment.recipes import choose_systems, recipe
from sameid.features.front_end import front_end_depth
from sameid.io.files import PathLike
from sameid.io.protocol import sessions_of
from sameid.models.fitting import Batch
from sameid.models.system import System


def train(
    data: PathLike,
    system: str = "default",
    settings: Mapping[str, Any] | None = None,
    *,
    embeddings: PathLike | None = None,
    skip_unreadable: bool = False,
    cache: bool = False,
) -> System:
    """Do what ``sameid train`` does, and return the fitted system.

    ``data`` is a folder of people, a list of paths and identities, or a protocol, whose train
    group is used. The other arguments are as in ``run``.
    """
    protocol = training_protocol(data, keyed=embeddings is not None)
    if protocol.bimodal:
        raise SameIdError(
            f"{data} has faces and voices; train on a list of each, with a path column"
        )
    protocol.check_repeats()
    kind = protocol.kind if embeddings is None else "embedding"
    chosen = choose_systems([system], settings or {}, kind, recipe)
    remark(f"{len(protocol.table)} samples of {protocol.table['identity'].n_unique()} people")
    with caching(cache):
        corpus, (model,) = corpora(protocol, chosen, embeddings, skip_unreadable).pop()
        rows, depth = corpus.protocol.table, front_end_depth(model.steps)
        batch = Batch.of([corpus.samples], rows["identity"], protocol.files(rows["path"]), depth)
        del corpus  # the features can go once the next step has used them
        return model._fit(batch, sessions_of(rows))
