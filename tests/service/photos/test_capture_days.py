import csv
import io
import zipfile
from datetime import datetime

from PIL import ExifTags, Image

from herdsight.photos.bulk_enrollment import enroll_samples
from herdsight.photos.enrollment import enroll_uploads
from herdsight.photos.uploads import PhotoUpload
from herdsight.records import wildlife
from herdsight.records.datasets import read_dataset
from herdsight_gallery.analytics.coverage import get_photo_coverage
from tests.support import formats


def encode_dated_photo(image, moment):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = moment
    data = formats.encode_image(Image.fromarray(image), "JPEG", exif=exif)
    return PhotoUpload(moment, lambda: data, cropped=True)


def list_exported_days(registry):
    archive = zipfile.ZipFile(io.BytesIO(b"".join(wildlife.generate_zip(registry))))
    lines = archive.read("metadata.csv").decode().splitlines()
    return [row["date"] for row in csv.DictReader(lines)]


def test_photos_either_side_of_midnight_in_utc_are_of_one_day_in_auckland(context, cow_images):
    registry = context.registry
    registry.preferences.update_preferences({"timezone": "Pacific/Auckland"})
    uploads = [
        encode_dated_photo(cow_images["first"][0], f"2026:03:14 {time}")
        for time in ("12:59:58", "13:00:02")
    ]
    cow = enroll_uploads(context, "first", uploads).animal
    assert registry.photos.list_photos()[0].taken_at == datetime.fromisoformat(
        "2026-03-13 23:59:58Z"
    )
    assert get_photo_coverage(registry.database, cow.id).days == 1
    assert list_exported_days(registry) == ["2026-03-14"] * 2


def test_a_date_in_a_table_is_that_day_on_the_farm(context, cow_images, tmp_path):
    context.registry.preferences.update_preferences({"timezone": "America/Los_Angeles"})
    (directory := tmp_path / "photos").mkdir()
    Image.fromarray(cow_images["first"][0]).save(directory / "a.jpg")
    (directory / "metadata.csv").write_text("identity,path,date\nfirst,a.jpg,2026-03-14\n")
    assert enroll_samples(context, read_dataset(directory).samples, cropped=True).added == 1
    assert list_exported_days(context.registry) == ["2026-03-14"]
