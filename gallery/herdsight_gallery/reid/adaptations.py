"""The models that have been adapted to this herd. The newest one serves."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import delete, func, select

from herdsight_gallery.db.database import Database
from herdsight_gallery.db.tables import AdaptationRow, VectorRow
from herdsight_gallery.errors import ConflictError
from herdsight_gallery.system import jobs

KEPT_ADAPTATION_COUNT = 3

_NEWEST = select(func.max(AdaptationRow.__table__.c.id))


@dataclass(frozen=True)
class Adaptation:
    id: int  # of the job that made it
    fingerprint: str
    training_set: frozenset[int]  # the photos that it learned from
    report: dict[str, Any]


class AdaptationRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get_newest_id(self) -> int | None:
        return self._database.fetch_rows(_NEWEST)[0][0]

    def list_adaptations(self) -> list[Adaptation]:
        """Newest first."""
        with self._database.begin_read() as session:
            return [
                Adaptation(
                    row.id,
                    row.fingerprint,
                    frozenset(row.lessons),
                    row.report,
                )
                for row in session.scalars(select(AdaptationRow).order_by(AdaptationRow.id.desc()))
            ]

    def activate_adaptation(self, new: Adaptation) -> None:
        """The switch and the end of its job are one transaction, which a cancel forestalls."""
        row = AdaptationRow(
            id=new.id,
            fingerprint=new.fingerprint,
            lessons=sorted(new.training_set),
            report=new.report,
        )
        with self._database.begin_write() as session:
            jobs.complete_job(session, new.id, new.report)
            session.add(row)
            newest = (
                select(AdaptationRow.id)
                .order_by(AdaptationRow.id.desc())
                .limit(KEPT_ADAPTATION_COUNT)
            )
            session.execute(delete(AdaptationRow).where(AdaptationRow.id.not_in(newest)))

    def delete_adaptation(self, adaptation_id: int) -> None:
        with self._database.begin_write() as session:
            if session.scalar(select(func.max(AdaptationRow.id))) != adaptation_id:
                raise ConflictError("the model changed meanwhile: look at it, and ask again")
            session.delete(session.get_one(AdaptationRow, adaptation_id))

    def delete_stale_embeddings(self, but: str) -> None:
        """Of every model except the kept ones and `but`, however each was rounded."""
        kept = select(AdaptationRow.fingerprint)
        with self._database.begin_write() as session:
            model = func.substr(VectorRow.fingerprint, 1, len(but))
            session.execute(delete(VectorRow).where(model.not_in(kept), model != but))
