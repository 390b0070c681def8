from functools import partial

from herdsight.photos.enrollment import enroll_uploads
from herdsight.photos.uploads import PhotoUpload
from tests.support.data import encode_side_by_side
from tests.support.scripted import render_cow


def test_the_same_file_is_enrolled_again_only_with_another_box(app_context):
    def send(**how):
        upload = PhotoUpload("her.jpg", partial(encode_side_by_side, render_cow("first")), **how)
        added = enroll_uploads(app_context, "1", [upload]).added
        return added, [photo.box for photo in app_context.registry.photos.list_photos()]

    whole, corrected = (0, 0, 160, 160), (10, 10, 150, 150)
    assert send(cropped=True) == (1, [whole])
    assert send(cropped=True) == send(box=whole) == (0, [whole])
    assert send(box=corrected) == (1, [corrected])
    assert send() == (0, [corrected])
