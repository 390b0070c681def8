import pytest
from sqlalchemy import delete, update

from herdsight.photos.enrollment import enroll_uploads
from herdsight.photos.previews import get_preview
from herdsight.photos.uploads import PhotoUpload
from herdsight_gallery.db.tables import PhotoRow, PreviewRow
from herdsight_models.imaging import decoding
from tests.support.data import encode_side_by_side


@pytest.mark.parametrize(
    ("change", "decodings", "size"),
    [
        (None, 0, (300, 200)),
        (delete(PreviewRow), 1, (300, 200)),  # as for a photo from an earlier release
        (update(PhotoRow).values(box=[0, 0, 100, 150]), 1, (100, 150)),
    ],
)
def test_the_original_is_not_decoded_for_each_view(
    context, cow_images, monkeypatch, change, decodings, size
):
    registry, decode, decoded = context.registry, decoding.decode_photo, []
    enroll_uploads(
        context,
        "first",
        [
            PhotoUpload(
                "a", lambda: encode_side_by_side(cow_images["first"][0]), (100, 100, 400, 300)
            )
        ],
    )
    if change is not None:
        with registry.database.begin_write() as session:
            session.execute(change)
    monkeypatch.setattr(decoding, "decode_photo", lambda data: decoded.append(data) or decode(data))
    (stored,) = registry.photos.list_photos()
    shown = [decode(get_preview(registry, stored)) for _ in range(3)]
    assert [(item.width, item.height) for item in shown] == [size] * 3
    assert len(decoded) == decodings
    registry.photos.delete_photo(stored.animal_id, stored.id)
    assert registry.previews.get_preview(stored) is None
