"""An enrolled photo, as matching holds it in memory."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from herdsight_gallery.reid.embedding import Embedding


@dataclass(frozen=True, slots=True)
class GalleryPhoto:
    id: int
    animal_id: int
    embedding: Embedding
    day: date | None = None
    thumbnail: bytes = b""  # a small gray image, independent of the model


PhotosByAnimal = Mapping[int, Sequence[GalleryPhoto]]  # each animal's photos, oldest first


def group_by_animal(photos: Iterable[GalleryPhoto]) -> dict[int, list[GalleryPhoto]]:
    grouped = defaultdict(list)
    for photo in sorted(photos, key=lambda photo: photo.id):
        grouped[photo.animal_id].append(photo)
    return dict(grouped)
