"""onnxruntime: on the CPU, on CUDA, or through TensorRT."""

from pathlib import Path

import numpy as np

from herdsight_models.arrays import FloatArray
from herdsight_models.errors import ModelError
from herdsight_models.inference_session import MAX_BATCH, Engine, ModelSignature
from herdsight_models.runtime.nvidia import build_tensorrt_options, load_tensorrt

PROVIDERS = {
    "onnxruntime": "CPUExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "tensorrt": "TensorrtExecutionProvider",
}


class OnnxSession:
    def __init__(
        self,
        path: Path,
        engine: Engine = "onnxruntime",
        threads: int = 0,
        signature: ModelSignature | None = None,
    ) -> None:
        """TensorRT needs the `signature` beforehand."""
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # An idle session must leave the cores to the other model and to the video decoders.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_mem_pattern = False  # it would keep a buffer for every shape ever seen
        provider = PROVIDERS[engine]
        providers: list[object] = [provider]
        if engine != "onnxruntime":
            onnxruntime.preload_dlls()
        if engine == "tensorrt":
            assert signature
            load_tensorrt()
            providers = [
                (provider, build_tensorrt_options(signature, path.parent)),
                PROVIDERS["cuda"],
            ]
        try:
            session = onnxruntime.InferenceSession(
                path, options, providers=providers, enable_fallback=False
            )
        except Exception as error:  # onnxruntime's errors share no base class
            raise ModelError(f"{path} does not load on {engine}: {error}") from error
        if provider not in session.get_providers():
            raise ModelError(
                f"device 'cuda' was asked for, but {provider} did not load: "
                "the NVIDIA driver, CUDA or cuDNN is missing or of another version "
                "(onnxruntime's message above names the library)"
            )
        model_input, model_output = session.get_inputs()[0], session.get_outputs()[0]
        self.signature = ModelSignature(
            notes=session.get_modelmeta().custom_metadata_map,
            input_name=model_input.name,
            input_shape=[side if isinstance(side, int) else None for side in model_input.shape],
            output_shape=[side if isinstance(side, int) else None for side in model_output.shape],
        )
        self._session = session
        self._type = np.float16 if model_input.type == "tensor(float16)" else np.float32
        # On a CPU, batching is no faster and retains larger buffers.
        default_batch_size = 1 if engine == "onnxruntime" else MAX_BATCH
        self._batch_size = self.signature.input_shape[0] or default_batch_size

    def run(self, batch: FloatArray) -> list[FloatArray]:
        batch = batch.astype(self._type, copy=False)
        parts = (
            self._session.run(None, {self.signature.input_name: part})
            for part in np.split(batch, range(self._batch_size, len(batch), self._batch_size))
        )
        return [np.concatenate(rows, dtype=np.float32) for rows in zip(*parts, strict=True)]
