import runpy
import sys

import numpy as np
import pytest

from herdsight_gallery.reid import flat_index


@pytest.mark.parametrize(("rows", "depth"), [(1, 1), (40, 40), (900, 256)])
def test_macos_finds_the_same_rows_without_faiss(rows, depth, monkeypatch):
    vectors, queries = np.split(np.random.default_rng(rows).random((rows + 3, 16), "f"), [rows])
    scores, nearest = flat_index.FaissIndex(vectors).search(queries, depth)
    with monkeypatch.context() as mac:
        mac.setattr(sys, "platform", "darwin")
        mac.setitem(sys.modules, "faiss", None)
        on_a_mac = runpy.run_path(flat_index.__file__)["FlatIndex"]
    mac_scores, mac_nearest = on_a_mac(vectors).search(queries, depth)
    assert (np.sort(mac_nearest) == np.sort(nearest)).all()
    assert np.allclose(np.sort(mac_scores), np.sort(scores))
