"""Loads the resolver's input: sightings, their standing evidence, and those that may conflict."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime, timedelta
from functools import cached_property
from itertools import batched
from operator import itemgetter

from sqlalchemy import bindparam, select, union_all
from sqlalchemy.orm import Session

from herdsight_gallery.activity.locations import LinkKind
from herdsight_gallery.activity.sightings import MAX_SIGHTING_DURATION, IdentitySource
from herdsight_gallery.db.tables import CameraLinkRow, EvidenceRow, SightingRow
from herdsight_gallery.identity.animal_references import AnimalReferences
from herdsight_gallery.identity.evidence import BATCH_SIZE
from herdsight_gallery.identity.resolver import (
    CONFIRMING_SOURCES,
    ClaimKind,
    Evidence,
    Identity,
    SightingEvidence,
    propose_identity,
)

IDENTITY_FIELDS = tuple(identity_field.name for identity_field in fields(Identity))
_QUERY_MERGE_GAP = timedelta(hours=6)  # one animal's intervals that are closer share one query

_SIGHTINGS = select(
    SightingRow.id,
    SightingRow.stream_id,
    SightingRow.started_at,
    SightingRow.ended_at,
    SightingRow.ongoing,
    SightingRow.label,
    *(getattr(SightingRow, name) for name in IDENTITY_FIELDS),
).where(SightingRow.id.in_(bindparam("ids")))
_EVIDENCE = select(EvidenceRow.__table__).where(EvidenceRow.sighting_id.in_(bindparam("ids")))
_CLAIMS_IN_INTERVAL = union_all(
    *(
        select(SightingRow.id, SightingRow.started_at, SightingRow.ended_at).where(
            column == bindparam("animal_id"),
            SightingRow.ended_at.between(bindparam("start"), bindparam("latest_end")),
            SightingRow.started_at <= bindparam("end"),
        )
        for column in (SightingRow.animal_id, SightingRow.contested_animal_id)
    )
)

type SightingsById = dict[int, StoredSighting]


@dataclass
class StoredSighting:
    """A sighting as the writer needs it.

    Attributes:
        input: The resolver's input.
        stored: The identity that its columns hold now.
        confirmations: The current animal of each standing manual or RFID name, by evidence id.
        paired_reads: The current animal of each paired read, by read id.
        may_have_photos: Whether it has, or has had, evidence from which photos are derived.
    """

    input: SightingEvidence
    stored: Identity
    confirmations: dict[int, int | None] = field(default_factory=dict)
    paired_reads: dict[int, int | None] = field(default_factory=dict)
    may_have_photos: bool = False

    @property
    def id(self) -> int:
        return self.input.id

    @property
    def stream_id(self) -> int:
        return self.input.stream_id

    @cached_property
    def proposed_animal_id(self) -> int | None:
        return propose_identity(self.input.evidence).animal_id


def load_with_conflicts(
    session: Session, sighting_ids: Collection[int], deleted_animal_ids: Collection[int] = ()
) -> tuple[SightingsById, SightingsById, SightingsById]:
    """Return `(targets, neighbors, context)`.

    `neighbors` overlap a target and claim its previous or its new animal, so their names may
    change with it. `context` are the further sightings that overlap a neighbor in that way.
    """
    targets = _load_sightings(session, sighting_ids, deleted_animal_ids)
    neighbor_ids = _find_overlapping(session, targets.values()) - targets.keys()
    neighbors = _load_sightings(session, neighbor_ids, deleted_animal_ids)
    context_ids = _find_overlapping(session, neighbors.values()) - targets.keys() - neighbor_ids
    return targets, neighbors, _load_sightings(session, context_ids, deleted_animal_ids)


def load_separate_streams(session: Session) -> set[tuple[int, int]]:
    """Return the pairs of stream ids whose cameras are known not to overlap."""
    query = select(CameraLinkRow.from_id, CameraLinkRow.to_id)
    return set(session.execute(query.where(CameraLinkRow.kind != LinkKind.OVERLAPS)))


def _load_sightings(
    session: Session, sighting_ids: Collection[int], deleted_animal_ids: Collection[int]
) -> SightingsById:
    connection, sightings = session.connection(), {}
    for batch in batched(sighting_ids, BATCH_SIZE, strict=False):
        claims = defaultdict[int, list[Evidence]](list)
        for key, stream_id, start, end, is_ongoing, label, *columns in connection.execute(
            _SIGHTINGS, {"ids": batch}
        ):
            # A labeled sighting reports a behavior, beside the camera's own sighting of her.
            is_exclusive = not is_ongoing and label is None
            resolver_input = SightingEvidence(key, stream_id, start, end, is_exclusive, claims[key])
            sightings[key] = StoredSighting(resolver_input, Identity(*columns))
        rows = connection.execute(_EVIDENCE, {"ids": batch}).all()
        references = AnimalReferences(
            session,
            {row.animal_id for row in rows if row.animal_id},
            {row.eid for row in rows if row.eid},
            deleted_animal_ids,
        )
        for row in rows:
            sighting = sightings[row.sighting_id]
            is_confirmation = row.source in CONFIRMING_SOURCES and row.kind == ClaimKind.ACCEPTED
            sighting.may_have_photos |= is_confirmation
            if row.revoked_at or row.is_suspended:
                continue
            animal_id = references.resolve_reference(row.animal_id, row.eid, sighting.input.start)
            scores = row.probability, row.similarity
            source, kind = IdentitySource(row.source), ClaimKind(row.kind)
            claims[sighting.id].append(Evidence(source, kind, animal_id, *scores, row.decision_id))
            if is_confirmation:
                sighting.confirmations[row.id] = animal_id
                if row.read_id:
                    sighting.paired_reads[row.read_id] = animal_id
    return sightings


def _find_overlapping(session: Session, sightings: Iterable[StoredSighting]) -> set[int]:
    """Return the ids that overlap one of `sightings` and claim its stored or proposed animal."""
    intervals_by_animal = defaultdict[int, list[tuple[datetime, datetime]]](list)
    for sighting in sightings:
        for animal_id in {sighting.stored.proposed_animal_id, sighting.proposed_animal_id}:
            if animal_id and sighting.input.is_exclusive:
                intervals_by_animal[animal_id].append((sighting.input.start, sighting.input.end))
    overlapping_ids = set()
    for animal_id, intervals in intervals_by_animal.items():
        disjoint = list(_merge_intervals(sorted(intervals), timedelta()))
        for start, end in _merge_intervals(disjoint, _QUERY_MERGE_GAP):
            bounds = {"start": start, "end": end, "latest_end": end + MAX_SIGHTING_DURATION}
            rows = session.connection().execute(
                _CLAIMS_IN_INTERVAL, {"animal_id": animal_id, **bounds}
            )
            for sighting_id, started_at, ended_at in rows:
                index = bisect_left(disjoint, started_at, key=itemgetter(1))
                if index < len(disjoint) and disjoint[index][0] <= ended_at:
                    overlapping_ids.add(sighting_id)
    return overlapping_ids


def _merge_intervals(
    intervals: Sequence[tuple[datetime, datetime]], max_gap: timedelta
) -> Iterator[tuple[datetime, datetime]]:
    """Join the sorted `intervals` that are at most `max_gap` apart."""
    start, end = intervals[0]
    for next_start, next_end in intervals[1:]:
        if next_start - end > max_gap:
            yield start, end
            start = next_start
        end = max(end, next_end)
    yield start, end
