"""The baseline pipeline, and the reference timings of plain decoding and an eager ResNet-50.

The baseline is Ultralytics' int8 OpenVINO export at the frames' own shape, with its ByteTrack and
its frame stride. Each track goes through herdsight's embedder and matcher twice a second.
"""

import json
import math
import shutil
import time
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import av
import numpy as np

from benchmarks.speed import fixtures
from benchmarks.speed.footage import FPS, Footage
from benchmarks.speed.scoring import Measurement, Visit
from benchmarks.speed.timing import measure_median_milliseconds
from herdsight_models.arrays import ImageArray
from herdsight_models.imaging.preprocessing import crop_image
from herdsight_models.runtime.cores import share_cores
from herdsight_models.training.detector.yolo_export import configure_ultralytics_offline

_EMBED_SECONDS, _GAP_SECONDS = 0.5, 10


def measure_camera(scene: Footage, detector_size: int, stride: int) -> Measurement:
    yolo, options = _load_exported_yolo(detector_size)
    options |= {"tracker": "bytetrack.yaml", "vid_stride": stride, "stream": True}
    times: dict[int, list[float]] = defaultdict(list)
    votes: dict[int, Counter[int]] = defaultdict(Counter)
    next_embedding_times: dict[int, float] = {}
    with (
        TemporaryDirectory() as directory,
        closing(
            fixtures.open_context(
                fixtures.copy_data_directory(scene.seed, Path(directory)), detector_size
            )
        ) as context,
        share_cores(),
    ):
        recognizer, classifier = (
            context.get_recognizer(),
            context.get_recognizer().index_manager.get_classifier(),
        )
        recognizer.embed_crops([scene.background])
        list(yolo.track(scene.background, **options))
        video, start = scene.build_video(fixtures.DIRECTORY), time.process_time()
        for frame_number, result in enumerate(yolo.track(video, **options), 1):
            offset, boxes = (frame_number * stride - 1) / FPS, result.boxes
            tracks = boxes.id.int().tolist() if boxes.is_track else []
            for track, box in zip(tracks, boxes.xyxy.tolist(), strict=False):
                times[track].append(offset)
                if offset >= next_embedding_times.setdefault(track, offset):
                    next_embedding_times[track] = max(
                        next_embedding_times[track] + _EMBED_SECONDS, offset
                    )
                    crop = crop_image(result.orig_img, box)[..., ::-1].copy()
                    (match,) = classifier.classify_embeddings(
                        recognizer.embed_crops([crop], qualities=[1])
                    )
                    votes[track].update(filter(None, [match.animal_id]))
        cpu_seconds = time.process_time() - start
        labels = context.registry.animals.get_labels(
            {animal_id for track_votes in votes.values() for animal_id in track_votes}
        )
    visits = [
        Visit(
            int(labels[max(track_votes, key=track_votes.__getitem__)].tag) if track_votes else None,
            track_times[0],
            track_times[-1],
        )
        for track, track_times in times.items()
        for track_votes in [votes[track]]
        if len(track_times) > 1
    ]
    return Measurement(1000 * cpu_seconds / scene.seconds, _merge_visits(visits))


def measure_detection(detector_size: int, images: list[ImageArray]) -> float:
    yolo, options = _load_exported_yolo(detector_size)
    bgr = [np.ascontiguousarray(image[..., ::-1]) for image in images]
    return measure_median_milliseconds(lambda image: yolo.predict(image, **options), bgr * 4)


def measure_decoding(scene: Footage) -> Measurement:
    with av.open(scene.build_video(fixtures.DIRECTORY)) as container:
        container.streams.video[0].thread_count, start = 1, time.process_time()
        for _ in container.decode(video=0):
            pass
    return Measurement(1000 * (time.process_time() - start) / scene.seconds)


def measure_eager_resnet50(threads: int) -> float:
    """Time a forward pass at 224 pixels in milliseconds: CPU time on one thread, else wall time."""
    import timm
    import torch

    torch.set_num_threads(threads)
    network = timm.create_model("resnet50.a1_in1k", pretrained=True, num_classes=0).eval()
    crops = list(torch.rand(20, 1, 3, 224, 224))
    with torch.inference_mode():
        clock = time.process_time if threads == 1 else time.perf_counter
        return measure_median_milliseconds(network, crops, clock)


def _load_exported_yolo(detector_size: int) -> tuple[Any, dict[str, Any]]:
    configure_ultralytics_offline(fixtures.DIRECTORY)
    import torch
    from ultralytics import YOLO

    torch.set_num_threads(1)
    shape = (math.ceil(detector_size * 9 / 16 / 32) * 32, detector_size)
    if not (
        export_directory := fixtures.DIRECTORY / f"{detector_size}_int8_openvino_model"
    ).exists():
        with TemporaryDirectory() as directory:
            frames = shutil.copytree(fixtures.CALIBRATION_DIRECTORY, Path(directory, "frames"))
            dataset = {"train": str(frames), "val": str(frames), "names": ["cow"]}
            (data := Path(directory, "data.yaml")).write_text(json.dumps(dataset))
            yolo = YOLO(shutil.copy(fixtures.WEIGHTS_PATH, directory))
            shutil.move(
                yolo.export(format="openvino", imgsz=shape, quantize=8, data=data), export_directory
            )
    return YOLO(export_directory, "detect"), {"imgsz": shape, "verbose": False}


def _merge_visits(visits: list[Visit]) -> list[Visit]:
    """Merge tracks with the same identity into one visit, as herdsight does."""
    merged: list[Visit] = []
    for visit in visits:
        candidates = (
            v for v in merged if v.cow == visit.cow and visit.start - v.end < _GAP_SECONDS
        )
        if visit.cow is not None and (earlier := next(candidates, None)):
            merged[merged.index(earlier)] = Visit(
                visit.cow, earlier.start, max(earlier.end, visit.end)
            )
        else:
            merged.append(visit)
    return merged
