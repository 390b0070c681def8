"""ONNX files that double as torch checkpoints.

Each weight keeps its torch name. Matrices are stored in float16, which halves the file, and all
arithmetic is in float32. Model directories of format 1 may store convolutions in int8.
"""

import io
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from herdsight_models.errors import ModelError

_HALF, _BYTES, _SCALES = ".half", ".bytes", ".scales"


def trace_network(
    network: torch.nn.Module, example: torch.Tensor, dynamic_axes: Mapping[str, Mapping[int, str]]
) -> onnx.ModelProto:
    """The keys of `dynamic_axes` name the input, and then each output."""
    buffer, (input_name, *output_names) = io.BytesIO(), dynamic_axes
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.cpu().eval(),
            (example,),
            buffer,  # type: ignore[arg-type]
            input_names=[input_name],
            output_names=output_names,
            dynamic_axes=dynamic_axes,
            do_constant_folding=False,
            keep_initializers_as_inputs=True,  # or equal weights are merged and lose their names
            dynamo=False,
        )
    model = onnx.load_from_string(buffer.getvalue())
    del model.graph.input[1:]
    for weight in model.graph.initializer:
        if weight.data_type == onnx.TensorProto.FLOAT and len(weight.dims) > 1:
            name, values = weight.name, numpy_helper.to_array(weight)
            weight.CopyFrom(numpy_helper.from_array(values.astype(np.float16), name + _HALF))
            cast = helper.make_node("Cast", [weight.name], [name], to=onnx.TensorProto.FLOAT)
            model.graph.node.insert(0, cast)
    return model


def load_weights(network: torch.nn.Module, path: Path) -> None:
    weights = {
        weight.name.removesuffix(_HALF): torch.tensor(numpy_helper.to_array(weight))
        for weight in onnx.load(path).graph.initializer
    }
    for name in [name.removesuffix(_BYTES) for name in weights if name.endswith(_BYTES)]:
        weights[name] = weights.pop(name + _BYTES) * weights.pop(name + _SCALES)
    missing = network.load_state_dict(weights, strict=False).missing_keys
    if missing := [name for name in missing if not name.endswith("num_batches_tracked")]:
        raise ModelError(f"{path} lacks the weights {', '.join(missing[:3])}")
