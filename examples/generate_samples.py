"""Writes the generated photos and the clip that the README's commands use."""

from pathlib import Path

import av
import numpy as np

from herdsight_models.imaging.decoding import encode_jpeg
from herdsight_models.synthetic.coats import Coat
from herdsight_models.synthetic.lane import HEIGHT, WIDTH, Lane

DIRECTORY = Path(__file__).parent
FPS, WALK_SECONDS, GAP_SECONDS = 10, 5, 3


def main() -> None:
    rng, lane = np.random.default_rng(5), Lane()
    daisy, second, third = (
        Coat.sample(rng, breed) for breed in ("holstein", "red pied", "holstein")
    )
    photos = {
        "daisy.jpg": daisy,
        "barn.jpg": daisy,
        "photos/008/1.jpg": second,
        "photos/009/1.jpg": third,
    }
    for walk, (name, coat) in enumerate(photos.items()):
        (path := DIRECTORY / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encode_jpeg(lane.render_frame(coat, walk, 0.5), WIDTH))
    with av.open(DIRECTORY / "lane.mp4", "w") as container:
        stream = container.add_stream("h264", FPS, {"crf": "30"}, width=WIDTH, height=HEIGHT)
        for walk, coat in enumerate((daisy, second, third), len(photos)):
            images = [
                lane.render_frame(coat, walk, t) for t in np.linspace(0, 1, FPS * WALK_SECONDS)
            ]
            for image in images + [lane.render_background()] * FPS * GAP_SECONDS:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())


if __name__ == "__main__":
    main()
