"""Groups an animal's photos by capture session, so that near duplicates are held out together."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date

from scipy.sparse.csgraph import connected_components

from herdsight_gallery.herd.thumbnails import find_near_duplicates
from herdsight_gallery.reid.gallery_photo import GalleryPhoto, PhotosByAnimal


def get_capture_days(animal_photos: Sequence[GalleryPhoto]) -> set[date]:
    return {photo.day for photo in animal_photos if photo.day}


def has_multiple_days(herd: PhotosByAnimal) -> bool:
    """Whether enough cows have photos of several days to judge by days alone."""
    return 3 * sum(
        len(get_capture_days(animal_photos)) > 1 for animal_photos in herd.values()
    ) >= max(len(herd), 1)


def split_capture_sessions(
    animal_photos: Sequence[GalleryPhoto], by_day: bool
) -> list[list[GalleryPhoto]]:
    """Oldest first. By day, her undated photos are one session, before the rest."""
    if by_day:
        keys = [photo.day.toordinal() if photo.day else 0 for photo in animal_photos]
    else:
        is_similar = find_near_duplicates([photo.thumbnail for photo in animal_photos])
        keys = connected_components(is_similar, directed=False)[1].tolist()
    grouped = defaultdict(list)
    for key, photo in zip(keys, animal_photos, strict=True):
        grouped[key].append(photo)
    return [grouped[key] for key in sorted(grouped)]
