"""OpenVINO on the CPU."""

import threading
from functools import cache
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np

from herdsight_models.arrays import FloatArray
from herdsight_models.errors import ModelError
from herdsight_models.inference_session import ModelSignature
from herdsight_models.runtime.cores import count_concurrent_runs, sharing_cores

_COMPILED_MODEL_BUDGET = 80 * 10**6  # bytes of weights: eight YOLOv5s in int8, and no DETR

_startup_lock = threading.Lock()


def _get_core() -> Any:
    with _startup_lock:
        return _create_core()


@cache
def _create_core() -> Any:
    """Never released: after the CPU plugin is unloaded, a signal can crash the process."""
    import openvino

    # The bindings initialize lazily and release the GIL meanwhile, so two concurrent first calls
    # would deadlock.
    core, value = openvino.Core(), openvino.opset13.parameter([1, 1], np.float32)
    warm_up_model = core.compile_model(
        openvino.Model([openvino.opset13.relu(value)], [value]), "CPU"
    )
    for is_concurrent in (False, True):
        _infer(warm_up_model.create_infer_request(), np.zeros(1, np.float32), is_concurrent)
    return core


class OpenVinoSession:
    """Holds a dynamic-shape model for all cores and, for concurrent runs, static-shape models,
    which take far less CPU time on one thread.
    """

    def __init__(self, path: Path, signature: ModelSignature, threads: int = 0) -> None:
        self.signature, self._path, self._threads = signature, path, threads
        self._dynamic_requests = self._compile_model(None, 1)
        self._static_requests: dict[tuple[int, ...], SimpleQueue] = {}
        self._max_shapes = _COMPILED_MODEL_BUDGET // max(
            path.with_suffix(".bin").stat().st_size, 10**7
        )
        self._compile_lock = threading.Lock()

    def run(self, batch: FloatArray) -> list[FloatArray]:
        requests = self._get_requests((1, *batch.shape[1:]))
        request = requests.get()
        try:
            parts = [
                _infer(request, sample, requests is not self._dynamic_requests) for sample in batch
            ]
        finally:
            requests.put(request)
        return [np.concatenate(rows) for rows in zip(*parts, strict=True)]

    def _get_requests(self, shape: tuple[int, ...]) -> SimpleQueue:
        if not sharing_cores.get():
            return self._dynamic_requests
        if shape not in self._static_requests:
            with self._compile_lock:
                if (
                    shape not in self._static_requests
                    and len(self._static_requests) < self._max_shapes
                ):
                    self._static_requests[shape] = self._compile_model(
                        shape, count_concurrent_runs(self._threads)
                    )
        return self._static_requests.get(shape, self._dynamic_requests)

    def _compile_model(self, shape: tuple[int, ...] | None, stream_count: int) -> SimpleQueue:
        """Return a queue of `stream_count` inference requests."""
        options = {
            "PERFORMANCE_HINT": "LATENCY" if stream_count == 1 else "THROUGHPUT",
            "NUM_STREAMS": str(stream_count),
            "INFERENCE_NUM_THREADS": self._threads,
            "INFERENCE_PRECISION_HINT": "f32",  # newer CPUs would round to bfloat16 unasked
            "ENABLE_CPU_PINNING": False,
            "ENABLE_HYPER_THREADING": True,
            "CPU_RUNTIME_CACHE_CAPACITY": 500,  # kernels for each shape seen; it would only grow
        }
        try:
            graph = _get_core().read_model(self._path)
            if shape:
                graph.reshape(list(shape))
            model = _get_core().compile_model(graph, "CPU", options)
        except RuntimeError as error:
            raise ModelError(f"{self._path} does not load on openvino: {error}") from error
        requests: SimpleQueue = SimpleQueue()
        for _ in range(stream_count):
            requests.put(model.create_infer_request())
        return requests


def _infer(request: Any, sample: FloatArray, is_concurrent: bool) -> tuple[FloatArray, ...]:
    if not is_concurrent:
        return request.infer(sample[None], share_inputs=True).to_tuple()
    # On OpenVINO's own threads: two callers of `infer` may be given the same stream, and queue.
    request.start_async(sample[None], share_inputs=True)
    request.wait()
    return tuple(tensor.data.copy() for tensor in request.output_tensors)
