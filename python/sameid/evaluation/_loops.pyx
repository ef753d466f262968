# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
"""The sequential loops of evaluation. Callers check the shapes; ``_loops.pyi`` has the contracts."""

from cython cimport floating
from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.vector cimport vector

import numpy as np


def split(const floating[::1] scores, const uint8_t[::1] labels, floating[::1] out):
    cdef Py_ssize_t i, target, front = 0, back = scores.shape[0] - 1
    with nogil:
        # Both ends are written and one moves on, because a branch on the label is unpredictable.
        for i in range(scores.shape[0]):
            target = labels[i] != 0
            out[front] = scores[i]
            out[back] = scores[i]
            front += target
            back -= 1 - target
    return front


cdef struct Vertex:
    int64_t misses
    int64_t rejections


cdef inline void extend(vector[Vertex]& hull, int64_t misses, int64_t rejections) except + nogil:
    # Pool adjacent violators: misses per rejection must rise from each edge to the next.
    cdef Vertex a, b
    while hull.size() > 1:
        a, b = hull[hull.size() - 2], hull.back()
        if ((b.misses - a.misses) * (rejections - b.rejections)
                < (misses - b.misses) * (b.rejections - a.rejections)):
            break
        hull.pop_back()
    b.misses, b.rejections = misses, rejections
    hull.push_back(b)


def sweep(const floating[::1] targets, const floating[::1] nontargets):
    cdef Py_ssize_t i, below = 0, through = 0, last = 0, total = nontargets.shape[0]
    cdef int64_t doubled_wins = 0
    cdef vector[Vertex] hull
    with nogil:
        extend(hull, 0, 0)
        for i in range(targets.shape[0]):
            if through < total and nontargets[through] <= targets[i]:
                below = through
                while below < total and nontargets[below] < targets[i]:
                    below += 1
                through = below
                while through < total and nontargets[through] == targets[i]:
                    through += 1
            elif i and targets[i] != targets[i - 1]:
                below = through
            doubled_wins += below + through
            if below > last:  # only a corner of the staircase can be a vertex
                extend(hull, i, below)
                last = below
        extend(hull, targets.shape[0], total)
    vertices = [(vertex.misses, vertex.rejections) for vertex in hull]
    return np.array(vertices, np.int64), doubled_wins / 2


def rank(const floating[:, :] scores, const uint8_t[:, :] labels, const int32_t[:, :] probes,
         Py_ssize_t count):
    mates, rivals = np.full((2, count), -np.inf)
    ranks = np.ones(count, np.int64)
    cdef double[::1] mate = mates, rival = rivals
    cdef int64_t[::1] place = ranks
    cdef Py_ssize_t i, j, probe
    with nogil:
        for i in range(scores.shape[0]):
            for j in range(scores.shape[1]):
                probe = probes[i, j]
                if labels[i, j]:
                    mate[probe] = max(mate[probe], scores[i, j])
                else:
                    rival[probe] = max(rival[probe], scores[i, j])
        for i in range(scores.shape[0]):
            for j in range(scores.shape[1]):
                probe = probes[i, j]
                place[probe] += (labels[i, j] == 0) & (scores[i, j] >= mate[probe])
    return ranks, mates, rivals


def tally(const double[:, ::1] draws, const int32_t[::1] first, const int32_t[::1] second,
          const double[::1] weights, const int32_t[::1] bins, Py_ssize_t count):
    sums = np.zeros((count, draws.shape[1]))
    cdef double[:, ::1] out = sums
    cdef const double* a
    cdef const double* b
    cdef double* row
    cdef double weight
    cdef Py_ssize_t i, r, resamples = draws.shape[1]
    with nogil:
        for i in range(weights.shape[0]):
            a, b, row = &draws[first[i], 0], &draws[second[i], 0], &out[bins[i], 0]
            weight = weights[i]
            for r in range(resamples):
                row[r] += weight * a[r] * b[r]
    return sums
