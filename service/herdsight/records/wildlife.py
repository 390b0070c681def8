"""The gallery as a zipped wildlife-datasets folder: crops, and a metadata.csv."""

import io
import zipfile
from collections.abc import Iterator

from herdsight.records.spreadsheet import generate_csv
from herdsight_gallery.registry import Registry
from herdsight_models.imaging import decoding

_COLUMNS = ("image_id", "identity", "path", "date", "tag", "name")
_MAX_SIDE_PIXELS = 1280


class _ChunkBuffer(io.RawIOBase):
    """Unseekable, so that zipfile writes each entry once and it can be sent at once."""

    def __init__(self) -> None:
        self.written: list[bytes] = []

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self.written.append(bytes(data))
        return len(data)

    def drain(self) -> bytes:
        data, self.written = b"".join(self.written), []
        return data


def generate_zip(registry: Registry) -> Iterator[bytes]:
    """The identity is the animal's id, since tags are reused and `007` would be read as 7."""
    labels, preferences, buffer = (
        registry.animals.get_labels(),
        registry.preferences.get_preferences(),
        _ChunkBuffer(),
    )
    rows, skipped = [], []
    with zipfile.ZipFile(buffer, "w") as archive:
        for photo in (
            photo for photo in registry.photos.list_photos() if photo.animal_id in labels
        ):
            try:
                crop = decoding.load_photo(photo.path).crop(photo.box)
            except decoding.PhotoError as error:
                skipped.append(f"photo {photo.id}: {error}\n")
                continue
            identity, label = f"cow-{photo.animal_id}", labels[photo.animal_id]
            archive.writestr(
                path := f"images/{identity}/{photo.id}.jpg",
                decoding.encode_jpeg(crop, _MAX_SIDE_PIXELS),
            )
            day = photo.taken_at and preferences.get_local_date(photo.taken_at).isoformat()
            rows.append((photo.id, identity, path, day, label.tag, label.name))
            yield buffer.drain()
        archive.writestr("metadata.csv", "".join(generate_csv(_COLUMNS, rows)))
        if skipped:
            archive.writestr("skipped.txt", "".join(skipped))
    yield buffer.drain()
