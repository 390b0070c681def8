"""Builds the `sighting_updated` events for sightings whose name has changed."""

from collections.abc import Collection, Mapping, Sequence

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from herdsight_gallery.activity.sightings import IdentitySource, StreamLabel
from herdsight_gallery.db.tables import AnimalRow, DestinationRow, EvidenceRow, StreamRow
from herdsight_gallery.herd.animals import AnimalLabel
from herdsight_gallery.identity.loading import StoredSighting
from herdsight_gallery.identity.resolver import ClaimKind, Identity
from herdsight_gallery.system.outbox import Event, enqueue_events


def enqueue_update_events(
    session: Session,
    changed: Sequence[tuple[StoredSighting, Identity]],
    extra_fields: Mapping[str, object] | None = None,
    reported_ids: Collection[int] = (),
) -> None:
    """Enqueue an event for each `(sighting, new identity)` with another animal than before.

    A camera's first name for one of `reported_ids` is left out, because `cow_seen` announces it.
    """
    renamed = [pair for pair in changed if pair[0].stored.animal_id != pair[1].animal_id]
    if not renamed or not session.scalar(select(DestinationRow.id).limit(1)):
        return
    animal_ids = {key for old, new in renamed for key in (old.stored.animal_id, new.animal_id)}
    query = select(AnimalRow.id, AnimalRow.tag, AnimalRow.name).where(
        AnimalRow.id.in_(animal_ids - {None})
    )
    animals: dict[int | None, AnimalLabel] = {
        row.id: AnimalLabel(*row) for row in session.execute(query)
    }
    stream_names = dict(session.execute(select(StreamRow.id, StreamRow.name)).all())
    events = [
        Event(
            "sighting_updated",
            {
                "sighting": sighting.id,
                "stream": StreamLabel(sighting.stream_id, stream_names[sighting.stream_id]),
                "animal": animals.get(identity.animal_id),
                "previous_animal": animals.get(sighting.stored.animal_id),
                "identity_source": identity.identity_source if identity.animal_id else None,
                "probability": identity.probability,
                **(extra_fields or {}),
            },
        )
        for sighting, identity in renamed
        if not (sighting.id in reported_ids and _is_first_camera_name(session, sighting, identity))
    ]
    enqueue_events(session, events)


def _is_first_camera_name(session: Session, sighting: StoredSighting, identity: Identity) -> bool:
    if sighting.stored.animal_id or identity.identity_source != IdentitySource.APPEARANCE:
        return False
    names = EvidenceRow.sighting_id == sighting.id, EvidenceRow.kind == ClaimKind.ACCEPTED
    return session.scalar(select(func.count()).where(*names)) == 1
