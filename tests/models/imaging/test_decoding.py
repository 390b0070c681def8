import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from herdsight_models.imaging import decoding
from herdsight_models.imaging.decoding import PhotoError, PhotoTooLargeError, decode_photo
from herdsight_models.imaging.preprocessing import crop_image, resize_image
from herdsight_models.imaging.weighted_semaphore import WeightedSemaphore
from tests.support import formats
from tests.support.waiting import wait_until

_BLOTCHES = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
IMAGE = Image.fromarray(resize_image(_BLOTCHES, 150, 100))


def compute_mean_error(photo, image):
    return np.abs(resize_image(photo.image, *image.size) - np.asarray(image, float)).mean()


@pytest.mark.parametrize("variant", formats.VARIANTS)
def test_every_format_gives_the_same_upright_pixels(variant):
    photo = decode_photo(formats.VARIANTS[variant](IMAGE))
    assert photo.width / photo.height == pytest.approx(1.5, abs=0.01)
    assert compute_mean_error(photo, IMAGE) < 6


@pytest.mark.parametrize("orientation", range(2, 9))
def test_every_exif_orientation_is_undone(orientation):
    assert (
        compute_mean_error(decode_photo(formats.encode_rotated(IMAGE, "JPEG", orientation)), IMAGE)
        < 3
    )


def test_sixteen_bit_gray_is_scaled_and_not_clipped():
    photo = decode_photo(formats.encode_16_bit_gray(IMAGE))
    assert compute_mean_error(photo, IMAGE.convert("L").convert("RGB")) == 0


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("kind", [".png", ".tiff"])
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_sensors_bits_in_a_sixteen_bit_file_give_the_eight_bit_image(bits, kind, mode):
    image = IMAGE.convert(mode)
    pixels = np.atleast_3d(image)[..., ::-1].astype(np.uint16) << (bits - 8)
    assert (
        compute_mean_error(
            decode_photo(cv2.imencode(kind, pixels)[1].tobytes()), image.convert("RGB")
        )
        == 0
    )


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_a_jpeg_is_judged_by_its_pixels_and_not_by_its_end_marker(mode, options):
    padded = IMAGE.copy()
    padded.paste((128, 128, 128), (0, 60, 150, 100))
    for image in (IMAGE, padded):
        whole = formats.encode_image(image.convert(mode), "JPEG", **options)
        for same in (whole[:-2], whole + b"a maker's trailer"):
            assert np.array_equal(decode_photo(same).image, decode_photo(whole).image)
    whole = formats.encode_image(IMAGE.convert(mode), "JPEG", **options)
    start = whole.index(b"\xff\xda")
    for end in (b"", b"\xff\xd9"):
        with pytest.raises(PhotoError, match="cut off"):
            decode_photo(whole[: start + 60] + end)


def test_a_large_photo_is_reduced_but_its_boxes_are_not():
    photo = decode_photo(formats.encode_image(IMAGE.resize((9000, 6000)), "JPEG"))
    assert (photo.width, photo.height) == (9000, 6000)
    assert photo.image.shape[1] < 4000
    half = photo.crop((4500, 0, 9000, 6000))
    assert np.abs(resize_image(half, 75, 100) - np.asarray(IMAGE, float)[:, 75:]).mean() < 3


@pytest.mark.parametrize("kind", ["PNG", "WEBP"])
@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_reducing_by_strips_leaves_no_seam_and_no_rest(kind, mode):
    large = IMAGE.resize((6001, 1501), Image.Resampling.NEAREST).convert(mode)
    expected = np.array(large.convert("RGB").reduce(3))
    if mode == "RGBA":
        large.paste((0, 0, 0, 0), (0, 0, 300, 300))
        expected[:100, :100] = 128
    photo = decode_photo(
        formats.encode_image(large, kind, lossless=True, method=0, quality=0, compress_level=1)
    )
    assert np.array_equal(photo.image, expected)


@pytest.mark.parametrize(
    ("timestamp", "offset", "expected"),
    [
        ("2025:03:27 08:00:00", "+02:00", "2025-03-27 06:00Z"),
        ("2025:03:27 08:00:00", None, "2025-03-27 08:00"),
        ("2025:03:27 08:00:00", "   :  ", "2025-03-27 08:00"),
        (b"2025:03:27 08:00:00\0", b"-05:00\0", "2025-03-27 13:00Z"),
        ("0000:00:00 00:00:00", None, None),
    ],
)
def test_the_date_comes_from_exif_and_no_zone_is_guessed(timestamp, offset, expected):
    exif = Image.Exif()
    details = exif.get_ifd(ExifTags.IFD.Exif)
    details[ExifTags.Base.DateTimeOriginal] = timestamp
    if offset:
        details[ExifTags.Base.OffsetTimeOriginal] = offset
    photo = decode_photo(formats.encode_image(IMAGE, "JPEG", exif=exif))
    assert photo.taken_at == (expected and datetime.fromisoformat(expected))


def build_malformed_jpeg(*tags):
    """Each tag is its number, type, count and four bytes, whether or not they go together."""
    entries = b"".join(struct.pack("<HHL4s", *tag) for tag in tags)
    exif = b"Exif\0\0II*\0" + struct.pack("<LH", 8, len(tags)) + entries + bytes(40)
    return formats.encode_image(
        IMAGE.transpose(Image.Transpose.ROTATE_90), "JPEG", exif=exif, quality=95
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(
    st.sampled_from([282, 296, 306, 0x8769, 0x8825]),
    st.integers(1, 12),
    st.integers(0, 3),
    st.sampled_from([b"72", b"\x26", b"\x08", bytes(4), b"\xff" * 4]),
)
def test_a_malformed_exif_tag_preserves_the_image_and_its_orientation(tag, kind, count, value):
    photo = decode_photo(build_malformed_jpeg((274, 3, 1, b"\x06"), (tag, kind, count, value)))
    assert (photo.width, photo.height) == IMAGE.size
    assert compute_mean_error(photo, IMAGE) < 3


@pytest.mark.parametrize(("kind", "count", "value"), [(1, 1, b"\6"), (2, 2, b"6"), (4, 1, b"\6")])
def test_a_mistyped_orientation_is_undone(kind, count, value):
    assert (
        compute_mean_error(decode_photo(build_malformed_jpeg((274, kind, count, value))), IMAGE) < 3
    )


def test_large_photos_take_turns_and_frames_do_not_wait_for_them(monkeypatch):
    large, started_sizes, release = (
        formats.encode_image(Image.new("1", (6000, 5000)), "PNG"),
        [],
        threading.Event(),
    )

    def block_decoding(image, *_):
        if image.size != IMAGE.size:
            started_sizes.append(image.size)
            release.wait()

    monkeypatch.setattr(decoding, "_decode_upright", block_decoding)
    with ThreadPoolExecutor(4) as pool:
        try:
            for _ in range(3):
                pool.submit(decode_photo, large)
            wait_until(lambda: started_sizes and len(decoding._LARGE_IMAGE_SEMAPHORE._queue) == 2)
            pool.submit(decode_photo, formats.encode_image(IMAGE, "JPEG")).result(60)
            assert len(started_sizes) == 1
        finally:
            release.set()
    assert len(started_sizes) == 3


@given(st.lists(st.integers(0, 15), max_size=12))
def test_a_semaphore_is_never_overdrawn_and_serves_everyone(amounts):
    semaphore, held = WeightedSemaphore(10), []

    def hold(amount):
        with semaphore.acquire(amount):
            held.append(clamped := min(amount, 10))
            time.sleep(0)
            total = sum(held)
            held.remove(clamped)
        return total

    with ThreadPoolExecutor(6) as pool:
        assert all(total <= 10 for total in pool.map(hold, amounts))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "HEIF"])
def test_a_cut_off_file_is_refused(kind):
    whole = formats.encode_image(IMAGE, kind)
    with pytest.raises(PhotoError, match=r"cut off|damaged"):
        decode_photo(whole[: len(whole) * 3 // 4])


@pytest.mark.parametrize("size", [(12000, 12000), (1, 70000)])
def test_too_many_pixels_are_refused_by_the_projectioner(size):
    with pytest.raises(PhotoTooLargeError, match="megapixels"):
        decode_photo(formats.encode_image(Image.new("1", size), "PNG"))


@given(st.sampled_from(["JPEG", "PNG", "WEBP"]), st.integers(0, 900), st.binary(max_size=6))
def test_damage_gives_an_image_or_a_photo_error(kind, offset, noise):
    whole = formats.encode_image(IMAGE, kind)
    with suppress(PhotoError):
        image = decode_photo(whole[:offset] + noise + whole[offset + len(noise) :]).image
        assert (image.dtype, image.shape[2]) == (np.uint8, 3)


@given(st.tuples(*[st.floats(-50, 250)] * 4))
def test_a_crop_is_never_empty(box):
    assert crop_image(np.asarray(IMAGE), box).size > 0


@pytest.mark.slow
def test_a_file_that_is_no_image_is_rejected_after_ultralytics_patches_pillow(tmp_path):
    import ultralytics  # noqa: F401

    (path := tmp_path / "notes.jpg").write_bytes(b"no image")
    assert not decoding.has_photo_signature(path)
    with pytest.raises(PhotoError):
        decoding.load_photo(path)
