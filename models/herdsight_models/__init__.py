"""Detector and embedder on ONNX, with the tools that train and evaluate them."""

import os
import sys

# Libraries read these when first imported, here or in a child process.
os.environ.update(
    HF_HUB_DISABLE_TELEMETRY="1",
    ORT_DISABLE_TELEMETRY="1",
    YOLO_AUTOINSTALL="false",
    YOLO_OFFLINE="true",
)
# OpenVINO and NNCF report usage unless this package is missing, so it is made to look missing.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
