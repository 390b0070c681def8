import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from herdsight_models.runtime.cores import share_cores
from herdsight_models.runtime.open_vino import OpenVinoSession

openvino = pytest.importorskip("openvino")


@pytest.fixture
def model(tmp_path):
    pixels, file = openvino.opset13.parameter([1, 3, -1, -1], np.float32), tmp_path / "m.xml"
    openvino.save_model(openvino.Model([openvino.opset13.relu(pixels)], [pixels]), file)
    return file


def test_runs_beside_each_other_get_their_own_answers_at_more_shapes_than_have_copies(model):
    session = OpenVinoSession(model, None, threads=2)

    def run(seed):
        batch = np.random.default_rng(seed).standard_normal((2, 3, 4, 1 + seed % 10), np.float32)
        with share_cores():
            return (session.run(batch)[0] == batch.clip(0)).all()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(run, range(100)))
    assert len(session._static_requests) == 8


CONCURRENT_FIRST_RUNS = """
import sys, threading
from pathlib import Path
import numpy as np
from herdsight_models.runtime.cores import share_cores
from herdsight_models.runtime.open_vino import OpenVinoSession

session = OpenVinoSession(Path(sys.argv[1]), None, threads=4)
batch, together = np.ones((1, 3, 4, 4), np.float32), threading.Barrier(4)

def run():
    with share_cores():
        session._get_requests(batch.shape)
        together.wait()
        print(session.run(batch)[0].sum(), flush=True)

sys.setswitchinterval(1e-6)
for _ in range(4):
    threading.Thread(target=run).start()
"""


@pytest.mark.slow
def test_the_very_first_runs_of_a_process_may_come_at_once(model):
    for _ in range(3):
        command = [sys.executable, "-c", CONCURRENT_FIRST_RUNS, model]
        process = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True)
        assert process.stdout.count("48.0") == 4
