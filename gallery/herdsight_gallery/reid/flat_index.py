"""Exact search by inner product."""

import sys

import numpy as np
from numpy.typing import NDArray

from herdsight_gallery.arrays import Vectors

# On macOS, FAISS and torch each bring their own OpenMP, and a process with both crashes.
if sys.platform != "darwin":
    import faiss

Neighbors = tuple[Vectors, NDArray[np.int64]]  # for each query, scores and their rows, in any order


class FaissIndex:
    def __init__(self, vectors: Vectors) -> None:
        self._index = faiss.IndexFlatIP(vectors.shape[1])
        self._index.add(vectors)

    def search(self, queries: Vectors, depth: int) -> Neighbors:
        faiss.omp_set_num_threads(1)  # for this thread; more would fight the models' for cores
        return self._index.search(queries, depth)


class NumpyIndex:
    def __init__(self, vectors: Vectors) -> None:
        self._vectors = vectors

    def search(self, queries: Vectors, depth: int) -> Neighbors:
        scores = queries @ self._vectors.T
        rows = np.argpartition(-scores, depth - 1)[:, :depth]
        return np.take_along_axis(scores, rows, axis=1), rows


FlatIndex = NumpyIndex if sys.platform == "darwin" else FaissIndex
