"""The only code that sets a sighting's identity columns.

It also keeps what follows from them in step: the gallery's derived photos, the state of the
paired reads, `updated_since` and the `sighting_updated` event.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import batched

from sqlalchemy import ColumnElement, delete, exists, func, select, update
from sqlalchemy.orm import Session

from herdsight_gallery.activity.sighting_reports import AppearanceMatch
from herdsight_gallery.activity.sightings import IdentitySource
from herdsight_gallery.db.change_clock import change_clock
from herdsight_gallery.db.changes import PendingChanges, get_pending_changes, pop_pending_changes
from herdsight_gallery.db.database import Database, insert_if_absent
from herdsight_gallery.db.tables import (
    AnimalRow,
    DeletedSightingRow,
    EvidenceRow,
    FormerEidRow,
    PhotoRow,
    ReadState,
    ResolutionQueueRow,
    RfidReadRow,
    SightingRow,
    SnapshotRow,
)
from herdsight_gallery.herd.photo_store import PhotoStore
from herdsight_gallery.identity.animal_references import MergeMap
from herdsight_gallery.identity.derived_photos import reconcile_photos
from herdsight_gallery.identity.evidence import (
    BATCH_SIZE,
    NOT_REVOKED,
    IdentityClaim,
    append_evidence,
    replace_claims,
    revoke_evidence,
    update_suspensions,
)
from herdsight_gallery.identity.loading import (
    IDENTITY_FIELDS,
    StoredSighting,
    load_separate_streams,
    load_with_conflicts,
)
from herdsight_gallery.identity.resolver import CONFIRMING_SOURCES, Identity, resolve_identity
from herdsight_gallery.identity.update_events import enqueue_update_events

# A transaction resolves at most so many sightings, and queues the rest, so that cameras can write.
MAX_SYNCHRONOUS_SIGHTINGS = 5000
MAX_TOMBSTONES = 1_000_000


class IdentityWriter:
    def __init__(self, database: Database, photo_store: PhotoStore) -> None:
        self._database, self._photo_store = database, photo_store
        with database.begin_read() as session:
            for table in (SightingRow, DeletedSightingRow):
                change_clock.advance_to(session.scalar(select(func.max(table.updated_micros))) or 0)

    def record_appearance(
        self, session: Session, sighting_id: int, match: AppearanceMatch | None, is_ongoing: bool
    ) -> None:
        """Store a camera's vote as evidence. Its scores are refreshed once the sighting ends."""
        claim = IdentityClaim(**vars(match)) if match else None
        replace_claims(session, IdentitySource.APPEARANCE, {sighting_id: claim}, not is_ongoing)
        changes = get_pending_changes(session)
        changes.reported_ids.add(sighting_id)
        if not is_ongoing:
            changes.sighting_ids.add(sighting_id)

    def absorb_sighting(
        self, session: Session, absorbed_id: int, kept_id: int, notify: bool = True
    ) -> None:
        """Move the evidence and reads of `absorbed_id` to `kept_id`, and delete the former."""
        for table in (EvidenceRow, RfidReadRow):
            statement = update(table).where(table.sighting_id == absorbed_id)
            session.execute(statement.values(sighting_id=kept_id))
        get_pending_changes(session).sighting_ids.add(kept_id)
        self.delete_sightings(session, [absorbed_id], kept_id, notify)

    def copy_evidence(self, session: Session, source_id: int, target_id: int) -> None:
        """Give `target_id`, which was split from `source_id`, its evidence other than reads."""
        query = select(EvidenceRow.__table__).where(
            EvidenceRow.sighting_id == source_id, EvidenceRow.read_id.is_(None), NOT_REVOKED
        )
        rows = [{**row, "sighting_id": target_id} for row in session.execute(query).mappings()]
        append_evidence(session, [{key: row[key] for key in row.keys() - {"id"}} for row in rows])

    def mark_conflicting_sightings(
        self, session: Session, sighting_ids: Collection[int]
    ) -> dict[int, StoredSighting]:
        """Mark the sightings that `sighting_ids` may contest, before those shrink or are
        deleted.
        """
        targets, neighbors, _ = load_with_conflicts(session, sighting_ids)
        get_pending_changes(session).sighting_ids.update(neighbors)
        return targets

    def delete_sightings(
        self,
        session: Session,
        sighting_ids: Collection[int],
        replaced_by: int | None = None,
        notify: bool = True,
    ) -> None:
        """Delete sightings with their evidence and derived photos, and reopen their reads."""
        for batch in batched(sighting_ids, BATCH_SIZE, strict=False):
            targets = self.mark_conflicting_sightings(session, batch)
            revoke_evidence(session, EvidenceRow.sighting_id.in_(batch))
            reconcile_photos(session, self._photo_store, batch, {})
            paired_reads = update(RfidReadRow).where(RfidReadRow.sighting_id.in_(batch))
            session.execute(paired_reads.values(state=ReadState.OPEN, offset=None, outcome=None))
            named = [(target, Identity()) for target in targets.values() if target.stored.animal_id]
            enqueue_update_events(
                session, named if notify else [], {"deleted": True, "replaced_by": replaced_by}
            )
            session.add_all(
                DeletedSightingRow(
                    sighting_id=target.id, stream_id=target.stream_id, replaced_by=replaced_by
                )
                for target in targets.values()
            )
            session.execute(delete(SightingRow).where(SightingRow.id.in_(batch)))
        newest_id = session.scalar(select(func.max(DeletedSightingRow.id))) or 0
        expired = DeletedSightingRow.id <= newest_id - MAX_TOMBSTONES
        session.execute(delete(DeletedSightingRow).where(expired))

    def apply_changes(self, session: Session) -> None:
        """Resolve every sighting that depends on the pending changes of `session`."""
        deleted_animal_ids, reported_ids = set[int](), set[int]()
        while changes := pop_pending_changes(session):
            deleted_animal_ids |= changes.deleted_animal_ids
            reported_ids |= changes.reported_ids
            sighting_ids = sorted(_find_dependent_sightings(session, changes), reverse=True)
            # The events need a deleted animal's label, so its sightings cannot wait.
            if len(sighting_ids) > MAX_SYNCHRONOUS_SIGHTINGS and not deleted_animal_ids:
                sighting_ids = _enqueue_overflow(session, sighting_ids)
            for batch in batched(sighting_ids, BATCH_SIZE, strict=False):
                self._resolve_batch(session, batch, deleted_animal_ids, reported_ids)

    def resolve_queued_sightings(self) -> bool:
        """Resolve one batch from the queue, newest first. Return False if the queue was empty."""
        sighting_id = ResolutionQueueRow.sighting_id
        query = select(sighting_id).order_by(sighting_id.desc()).limit(BATCH_SIZE)
        if not (sighting_ids := [row.sighting_id for row in self._database.fetch_rows(query)]):
            return False
        with self._database.begin_write() as session:
            session.execute(delete(ResolutionQueueRow).where(sighting_id.in_(sighting_ids)))
            get_pending_changes(session).sighting_ids.update(sighting_ids)
        return True

    def _resolve_batch(
        self,
        session: Session,
        sighting_ids: Sequence[int],
        deleted_animal_ids: Collection[int],
        reported_ids: Collection[int],
    ) -> None:
        targets, neighbors, context = load_with_conflicts(session, sighting_ids, deleted_animal_ids)
        loaded = targets | neighbors | context
        identities = resolve_identity(
            [sighting.input for sighting in loaded.values()],
            load_separate_streams(session) if len(loaded) > 1 else (),
        )
        # A neighbor whose own evidence has changed is written when its turn comes.
        current_neighbors = [
            neighbor
            for neighbor in neighbors.values()
            if neighbor.stored.proposed_animal_id == neighbor.proposed_animal_id
        ]
        changed = [
            (sighting, identities[sighting.id])
            for sighting in (*targets.values(), *current_neighbors)
            if identities[sighting.id] != sighting.stored
        ]
        _write_identities(session, changed)
        enqueue_update_events(session, changed, reported_ids=reported_ids)
        _update_read_states(session, targets.values())
        self._update_photos(session, targets, identities)

    def _update_photos(
        self,
        session: Session,
        targets: Mapping[int, StoredSighting],
        identities: Mapping[int, Identity],
    ) -> None:
        """Reconcile the derived photos of `targets`, and request more where they may be needed."""
        candidates = {key: target for key, target in targets.items() if target.may_have_photos}
        if not candidates:
            return
        owners = {
            evidence_id: animal_id
            for target in candidates.values()
            for evidence_id, animal_id in target.confirmations.items()
            if animal_id and animal_id == identities[target.id].animal_id
        }
        lost_photos = reconcile_photos(session, self._photo_store, candidates, owners)
        requested_ids = [
            key
            for key, target in candidates.items()
            if identities[key].animal_id
            and identities[key].identity_source in CONFIRMING_SOURCES
            and (
                (key, identities[key].animal_id) in lost_photos
                or _is_newly_read(target.stored, identities[key])
            )
        ]
        if requested_ids:
            statement = update(SightingRow).where(SightingRow.id.in_(requested_ids))
            session.execute(statement.values(needs_photos=True))


def _is_newly_read(previous: Identity, current: Identity) -> bool:
    same_name = previous.animal_id == current.animal_id
    same_source = previous.identity_source == current.identity_source
    return current.identity_source == IdentitySource.RFID and not (same_name and same_source)


def _find_dependent_sightings(session: Session, changes: PendingChanges) -> set[int]:
    """Return the ids of the sightings whose identity may follow from `changes`."""
    for batch in batched(changes.retracted_photo_ids, BATCH_SIZE, strict=False):
        revoke_evidence(session, EvidenceRow.photo_id.in_(batch))
    if changes.deleted_photo_ids:
        has_crops = exists().where(SnapshotRow.sighting_id == EvidenceRow.sighting_id)
        revoke_evidence(session, EvidenceRow.photo_id.in_(changes.deleted_photo_ids), has_crops)
    aliases, photo_ids = set[int](), set(changes.photo_ids)
    if animal_ids := changes.animal_ids | changes.deleted_animal_ids:
        aliases = MergeMap(session).find_aliases(animal_ids)
    for batch in batched(aliases, BATCH_SIZE, strict=False):
        matched = select(EvidenceRow.photo_id).where(EvidenceRow.animal_id.in_(batch)).distinct()
        photo_ids.update(filter(None, session.scalars(matched)))
    if photo_ids:
        update_suspensions(session, photo_ids)
    sighting_ids = set(changes.sighting_ids)
    for condition in _build_evidence_conditions(session, changes, aliases):
        query = select(EvidenceRow.sighting_id).where(NOT_REVOKED, condition)
        sighting_ids.update(session.scalars(query))
    if changes.deleted_animal_ids:
        named = SightingRow.animal_id.in_(changes.deleted_animal_ids)
        sighting_ids.update(session.scalars(select(SightingRow.id).where(named)))
    if follow_up := pop_pending_changes(session):
        sighting_ids |= follow_up.sighting_ids
    return sighting_ids


def _build_evidence_conditions(
    session: Session, changes: PendingChanges, animal_ids: Collection[int]
) -> Iterator[ColumnElement[bool]]:
    eids = set(changes.eids)
    for batch in batched(animal_ids, BATCH_SIZE, strict=False):
        yield EvidenceRow.animal_id.in_(batch)
        eids.update(
            session.scalars(select(FormerEidRow.eid).where(FormerEidRow.animal_id.in_(batch)))
        )
        eids.update(
            filter(None, session.scalars(select(AnimalRow.eid).where(AnimalRow.id.in_(batch))))
        )
    for eid_batch in batched(eids, BATCH_SIZE, strict=False):
        # An eid that another animal now has was not lost, but had been entered for the wrong one.
        held_eids = select(AnimalRow.eid).where(AnimalRow.eid.in_(eid_batch))
        mistaken = FormerEidRow.eid.in_(held_eids) & ~FormerEidRow.is_reusable
        session.execute(delete(FormerEidRow).where(mistaken))
        yield EvidenceRow.eid.in_(eid_batch)
    for batch in batched(changes.photo_ids, BATCH_SIZE, strict=False):
        yield EvidenceRow.id.in_(select(PhotoRow.evidence_id).where(PhotoRow.id.in_(batch)))


def _enqueue_overflow(session: Session, sighting_ids: Sequence[int]) -> list[int]:
    """Queue the sightings past the limit that have no gallery photo. Return the others."""
    with_photos = select(EvidenceRow.sighting_id).join(
        PhotoRow, PhotoRow.evidence_id == EvidenceRow.id
    )
    queued_ids = set(sighting_ids[MAX_SYNCHRONOUS_SIGHTINGS:]).difference(
        session.scalars(with_photos)
    )
    if queued_ids:
        statement = insert_if_absent(session, ResolutionQueueRow)
        session.connection().execute(statement, [{"sighting_id": key} for key in queued_ids])
    return [key for key in sighting_ids if key not in queued_ids]


def _write_identities(session: Session, changed: Sequence[tuple[StoredSighting, Identity]]) -> None:
    rows = [
        {
            "id": sighting.id,
            **{name: getattr(identity, name) for name in IDENTITY_FIELDS},
            "updated_micros": change_clock.get_next_timestamp(),
        }
        for sighting, identity in changed
    ]
    if rows:
        session.execute(update(SightingRow), rows)


def _update_read_states(session: Session, sightings: Collection[StoredSighting]) -> None:
    """Mark each paired read as named if its eid belongs to an animal, and otherwise as paired."""
    for state, has_animal in ((ReadState.NAMED, True), (ReadState.PAIRED, False)):
        read_ids = [
            read_id
            for sighting in sightings
            for read_id, animal_id in sighting.paired_reads.items()
            if bool(animal_id) == has_animal
        ]
        if read_ids:
            outdated = RfidReadRow.id.in_(read_ids) & (RfidReadRow.state != state)
            session.connection().execute(update(RfidReadRow).where(outdated).values(state=state))
