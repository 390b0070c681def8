import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from herdsight.app.inference.scheduler import InferenceScheduler
from herdsight_models.runtime.cores import sharing_cores
from herdsight_models.runtime.runtime import Runtime
from tests.support.waiting import wait_until


def test_on_a_gpu_cameras_share_a_batch_and_a_bad_frame_fails_only_its_own():
    batches, release = [], threading.Event()

    def halve_numbers(numbers):
        batches.append(numbers)
        release.wait(10)
        return [ValueError(number) if number % 2 else number // 2 for number in numbers]

    with closing(InferenceScheduler(Runtime("cuda"))) as scheduler, ThreadPoolExecutor(4) as pool:
        futures = []
        for number in (0, 2, 3, 8):
            futures.append(pool.submit(scheduler.submit_batched, halve_numbers, number))
            wait_until(
                lambda: batches and len(scheduler._queue) == len(futures) - 1, interval=0.001
            )
        release.set()
        assert (futures[1].result(), futures[3].result()) == (1, 4)
        assert isinstance(futures[2].exception(), ValueError)
    assert batches == [(0,), (2, 3, 8)]


def test_a_photo_and_a_camera_on_each_core_run_at_once_and_only_the_photo_takes_all_cores():
    together = threading.Barrier(3, timeout=10)

    def wait_at_barrier(items=()):
        together.wait()
        return [sharing_cores.get()]

    with (
        closing(InferenceScheduler(Runtime(threads=2))) as scheduler,
        ThreadPoolExecutor(2) as pool,
    ):
        cameras = [
            pool.submit(scheduler.submit_batched, wait_at_barrier, number) for number in range(2)
        ]
        assert scheduler.submit(wait_at_barrier) == [False]
        assert [camera.result() for camera in cameras] == [True, True]
    with pytest.raises(RuntimeError, match="stopping"):
        scheduler.submit(wait_at_barrier)
