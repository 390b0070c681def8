"""The service's peak memory under ten requests at once, each for a photo of 120 megapixels."""

import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from benchmarks.memory import read_peak_megabytes
from benchmarks.tables import print_table
from tests.support.formats import encode_image
from tests.support.service import Service

FORMATS = {
    "PNG": ("RGBA", "PNG", {"compress_level": 1}),
    "JPEG": ("RGB", "JPEG", {}),
    "progressive JPEG": ("RGB", "JPEG", {"progressive": True, "subsampling": 0}),
    "WebP": ("RGB", "WEBP", {"method": 0}),
}


def encode_large_photo(mode: str, image_format: str, options: dict) -> bytes:
    patches = np.random.default_rng(0).integers(0, 256, (50, 60, 3), np.uint8)
    image = Image.fromarray(patches).convert(mode)
    return encode_image(
        image.resize((12000, 10000), Image.Resampling.NEAREST), image_format, **options
    )


def send_concurrent_requests(service: Service, photo: bytes) -> None:
    def get(path: str) -> None:
        service.http.get(path).raise_for_status()

    animal = service.enroll("1", photo, cropped=True)
    with closing(sqlite3.connect(service.data / "herdsight.db")) as connection, connection:
        connection.execute("DELETE FROM previews")  # as for a photo from an earlier release
    crop = f"/gallery/{animal['id']}/photos/{animal['newest_photo']}/crop"
    with ThreadPoolExecutor(10) as pool:
        futures = [pool.submit(service.identify, photo) for _ in range(4)]
        futures += [pool.submit(get, path) for path in (crop, "/gallery/export") * 3]
        for future in futures:
            future.result()


if __name__ == "__main__":
    rows = []
    for name in sys.argv[1:] or FORMATS:
        photo = encode_large_photo(*FORMATS[name])
        with TemporaryDirectory() as directory, Service(Path(directory, "data")) as running:
            running.http.timeout = None  # the ten take turns, which is long on a busy machine
            idle = running.memory / 1e6
            send_concurrent_requests(running, photo)
            peak = read_peak_megabytes(running.process.pid)
            after = running.memory / 1e6
        print(f"{name}: {peak:.0f} MB", file=sys.stderr)
        rows.append([name, f"{len(photo) / 1e6:.1f}", *(f"{n:.0f}" for n in (idle, peak, after))])
    print_table("Memory in MB", ["", "file", "before", "peak", "after"], rows)
