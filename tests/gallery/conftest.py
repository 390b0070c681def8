import pytest

from herdsight_gallery.herd.photos import NewPhoto
from herdsight_gallery.registry import Registry
from tests.support.embeddings import create_axis_embedding


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def open_registry(request, tmp_path):
    """Each call is another process's connection to the same registry."""
    url = (
        request.getfixturevalue("postgres").create_database() if request.param != "sqlite" else None
    )
    opened = []
    yield lambda: opened.append(Registry(tmp_path, url)) or opened[-1]
    for item in opened:
        item.database.close()


@pytest.fixture
def registry(open_registry):
    return open_registry()


@pytest.fixture
def new_photo():
    """Photo `number` holds that number, and its vector lies along that axis."""

    def make(number, box=(0, 0, 10, 10), read=None):
        read = read or (lambda: str(number).encode())
        traits = (None, False, bytes(144))
        return NewPhoto(
            read,
            "image/jpeg",
            box,
            "photo",
            *traits,
            create_axis_embedding(number).to_bytes(),
            "first model",
        )

    return make
