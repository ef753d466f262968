import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from serving import fastest, serve

# The package imports torch, which this one module of it does not need.
sys.path.append(str(Path(find_spec("speechbrain").origin).with_name("processing")))
import PLDA_LDA


def labelled(vectors, people):
    names, segments = (
        np.array([f"p{x}" for x in xs], object) for xs in (people, range(len(people)))
    )
    blank, ones = np.full(len(vectors), None), np.ones((len(vectors), 1))
    return PLDA_LDA.StatObject_SB(names, segments, blank, blank, ones, vectors.astype(float))


def plda_training(vectors, people):
    model, data = PLDA_LDA.PLDA(rank_f=100), labelled(vectors, people)
    return fastest(lambda: model.plda(data), 1)[0], model.Sigma


def plda_matrix(enrolled, probes, mean, loading, within):
    models, tests = (labelled(x, range(len(x))) for x in (enrolled, probes))
    index = PLDA_LDA.Ndx()
    index.modelset, index.segset = models.modelset, tests.segset
    index.trialmask = np.ones((len(enrolled), len(probes)), bool)
    arguments = models, tests, index, mean, loading, within
    seconds, scores = fastest(lambda: PLDA_LDA.fast_PLDA_scoring(*arguments, check_missing=False))
    return seconds, scores.scoremat[::10]


serve(plda_training, plda_matrix)
