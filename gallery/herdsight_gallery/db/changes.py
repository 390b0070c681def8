"""Records which inputs of identity resolution a write transaction has changed.

The packages below `identity` only record their changes here. `Database.begin_write` passes them
to the identity writer before it commits.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from sqlalchemy import event, inspect
from sqlalchemy.orm import Session, object_session

from herdsight_gallery.db.tables import AnimalRow


@dataclass
class PendingChanges:
    """Ids whose dependent sightings have yet to be resolved.

    Attributes:
        sighting_ids: Sightings whose evidence or time span changed.
        reported_ids: Sightings that a camera has just reported.
        eids: Eids that were given to an animal or taken from one.
        animal_ids: Animals that were merged, or restored from a merge.
        deleted_animal_ids: Animals whose rows are about to be deleted.
        photo_ids: Photos that moved to another animal, or into or out of the gallery.
        retracted_photo_ids: Deleted photos whose matches no longer count.
        deleted_photo_ids: Deleted photos whose matches only count where no new vote is possible.
    """

    sighting_ids: set[int] = field(default_factory=set)
    reported_ids: set[int] = field(default_factory=set)
    eids: set[str] = field(default_factory=set)
    animal_ids: set[int] = field(default_factory=set)
    deleted_animal_ids: set[int] = field(default_factory=set)
    photo_ids: set[int] = field(default_factory=set)
    retracted_photo_ids: set[int] = field(default_factory=set)
    deleted_photo_ids: set[int] = field(default_factory=set)


def get_pending_changes(session: Session) -> PendingChanges:
    return session.info.setdefault("changes", PendingChanges())


def pop_pending_changes(session: Session) -> PendingChanges | None:
    """Flush `session`, then return and clear its changes. Return None if there are none."""
    session.flush()
    changes = session.info.pop("changes", None)
    return changes if changes and changes != PendingChanges() else None


def get_commit_callbacks(session: Session) -> list[Callable[[], None]]:
    """Return the functions that run once the transaction of `session` has committed."""
    return session.info.setdefault("commit_callbacks", [])


@event.listens_for(AnimalRow, "after_insert")
@event.listens_for(AnimalRow, "after_update")
def _record_eid_change(_mapper: object, _connection: object, animal: AnimalRow) -> None:
    history = inspect(animal).attrs.eid.history
    if history.has_changes() and (session := object_session(animal)):
        get_pending_changes(session).eids.update(filter(None, history.sum()))
