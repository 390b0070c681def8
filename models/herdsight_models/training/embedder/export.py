"""Between an embedding network and its model directory."""

import onnx
import torch

from herdsight_models.errors import ModelError
from herdsight_models.model_directory import ModelDirectory, ModelSpec
from herdsight_models.runtime.runtime import Runtime
from herdsight_models.training.embedder.network import EmbeddingNetwork
from herdsight_models.training.onnx_weights import load_weights, trace_network

_OUTPUTS = ["vectors", "cells", "trunks", "overhead"]
MIN_AGREEMENT = 0.999


def write_onnx(
    network: EmbeddingNetwork, directory: ModelDirectory, examples: torch.Tensor
) -> float:
    """Return the lowest cosine between torch's vectors and the file's, over `examples`."""
    names = ["crops", *(_OUTPUTS if network.descriptors else _OUTPUTS[:1])]
    model = trace_network(network, examples[:2], {name: {0: "batch"} for name in names})
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = network.dimensions
    directory.path.mkdir(parents=True, exist_ok=True)
    onnx.save(model, directory.onnx_path)

    onnx_vectors = Runtime().open_session(directory.onnx_path).run(examples.numpy())[0]
    with torch.no_grad():
        agreement = float((network(examples)[0].numpy() * onnx_vectors).sum(axis=1).min())
    if not agreement >= MIN_AGREEMENT:
        directory.onnx_path.unlink()
        raise ModelError(f"the ONNX export agrees with torch only to a cosine of {agreement:.4f}")
    return agreement


def load_network(directory: ModelDirectory) -> tuple[EmbeddingNetwork, ModelSpec]:
    spec = directory.read_spec()
    network = EmbeddingNetwork(spec.architecture, spec.preprocessing.size, pretrained=False)
    load_weights(network, directory.onnx_path)
    return network, spec
