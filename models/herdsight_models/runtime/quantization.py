"""Converts models to OpenVINO, int8 and float16."""

import re
from collections.abc import Sequence
from pathlib import Path

import onnx

from herdsight_models.arrays import FloatArray
from herdsight_models.inference_session import ModelSignature

# ResNet50's stem and first stage. In int8 they alone cost a cosine of 0.06, and save little time.
_EARLY_CONVOLUTIONS = 11
_HEADS = re.compile("dfl|/descriptors/|/pose/")
_CONVOLUTIONS = {"Convolution", "GroupConvolution"}


def convert_to_openvino(model: Path, target: Path, signature: ModelSignature) -> None:
    import onnxruntime
    import openvino

    # Folding batch norm gives the convolutions biases, which bias correction needs.
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(folded := target.with_suffix(".folded.onnx"))
    onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    # Unlike `read_model`, this fuses SiLU into the preceding convolution.
    graph = openvino.convert_model(folded)
    graph.reshape([1, *(side or -1 for side in signature.input_shape[1:])])
    openvino.save_model(graph, target, compress_to_fp16=False)


def quantize_to_int8(
    source: Path, target: Path, inputs: Sequence[FloatArray], is_embedder: bool
) -> None:
    """Quantize only convolutions. Box decoding, attention and the heads stay in float32."""
    import nncf
    import openvino

    nncf.disable_logging()
    graph = openvino.Core().read_model(source)
    nodes = graph.get_ordered_ops()
    convolutions = [node for node in nodes if node.get_type_name() in _CONVOLUTIONS]
    convolutions = [node for node in convolutions if not _HEADS.search(node.get_friendly_name())]
    convolutions = convolutions[_EARLY_CONVOLUTIONS if is_embedder else 0 :]
    upstream, pending = set(), list(convolutions)
    while pending:
        if (node := pending.pop()).get_friendly_name() not in upstream:
            upstream.add(node.get_friendly_name())
            pending += [value.get_node() for value in node.input_values()]
    if not convolutions:
        raise ValueError("the model has no convolutions to quantize")
    early_nodes = nodes[: nodes.index(convolutions[0])] if is_embedder else []
    ignored = {node.get_friendly_name() for node in nodes} - upstream
    ignored |= {node.get_friendly_name() for node in early_nodes}
    quantized = nncf.quantize(
        graph,
        nncf.Dataset(inputs),
        preset=nncf.QuantizationPreset.MIXED,
        subset_size=len(inputs),
        ignored_scope=nncf.Scope(names=sorted(ignored), validate=False),
    )
    openvino.save_model(quantized, target, compress_to_fp16=False)


def convert_to_float16(model: Path, target: Path) -> None:
    from onnxruntime.transformers.float16 import DEFAULT_OP_BLOCK_LIST, convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    # Squares of features overflow half precision, and a whitened head magnifies its rounding.
    float32_ops = [*DEFAULT_OP_BLOCK_LIST, "Pow", "Sqrt", "ReduceL2", "MatMul", "Gemm"]
    converted = convert_float_to_float16(
        onnx.load(model), keep_io_types=True, op_block_list=float32_ops
    )
    OnnxModel.graph_topological_sort(converted.graph)
    onnx.save(converted, target)
