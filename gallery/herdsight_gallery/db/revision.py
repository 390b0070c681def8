"""The gallery's revision counter, which tells every process that the photos have changed."""

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from herdsight_gallery.db.database import Database
from herdsight_gallery.db.tables import GalleryRevisionRow

_REVISION = select(GalleryRevisionRow.__table__.c.revision)


def get_revision(database: Database) -> int:
    return database.fetch_rows(_REVISION)[0].revision


def increment_revision(session: Session) -> None:
    session.execute(update(GalleryRevisionRow).values(revision=GalleryRevisionRow.revision + 1))
