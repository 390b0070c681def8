"""RFID evidence: pairs new reads with the stored sightings."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
from sqlalchemy import Row, select, update
from sqlalchemy.orm import Session

from herdsight_gallery.activity.sightings import IdentitySource
from herdsight_gallery.db.changes import get_pending_changes
from herdsight_gallery.db.database import Database
from herdsight_gallery.db.tables import (
    AnimalRow,
    EvidenceRow,
    ReadState,
    RfidReadRow,
    SightingRow,
    ZoneIntervalRow,
)
from herdsight_gallery.identity.evidence import NOT_REVOKED, append_evidence, revoke_evidence
from herdsight_gallery.identity.resolver import ClaimKind
from herdsight_gallery.identity.sources.clock_offset import MAX_OFFSET
from herdsight_gallery.identity.sources.read_pairing import ReadPair, pair_reads
from herdsight_gallery.identity.timeline import Timeline
from herdsight_gallery.identity.track_embeddings import TrackEmbeddingCache
from herdsight_gallery.reid.gallery_photo import PhotosByAnimal

_READS_BEFORE, _READS_AFTER = 1000, 3000  # paired together, around the first new read
_MAX_REPEAT_GAP = timedelta(seconds=8)
_SEARCH_RADIUS = timedelta(seconds=MAX_OFFSET + 60)
_MAX_LEAD_TIME = timedelta(hours=1)  # by which a read's sighting may start before it
_GALLERY_WEIGHT = 2  # of an animal's photos, in sightings
_PAIRED_STATES = (ReadState.PAIRED, ReadState.NAMED)

type _Row = Row[*tuple[Any, ...]]


def reopen_reads(
    session: Session, stream_id: int, start: datetime, end: datetime, include_repeats: bool = False
) -> None:
    """Pair the unpaired reads near this interval again, because its sightings or reads changed."""
    states = [ReadState.OPEN, ReadState.DOUBLE] if include_repeats else [ReadState.OPEN]
    is_near = RfidReadRow.read_at.between(start - _SEARCH_RADIUS, end + _SEARCH_RADIUS)
    statement = update(RfidReadRow).where(
        RfidReadRow.state.in_(states), RfidReadRow.stream_id == stream_id, is_near
    )
    session.execute(statement.values(state=ReadState.NEW))


def pair_next_batch(
    database: Database, embeddings: TrackEmbeddingCache, herd: PhotosByAnimal
) -> bool:
    """Pair the oldest new read and its reader's reads around it. Return False if none is new."""
    with database.begin_read() as session:
        new_reads = select(RfidReadRow).where(RfidReadRow.state == ReadState.NEW)
        first = session.scalar(new_reads.order_by(RfidReadRow.read_at, RfidReadRow.id).limit(1))
        if first is None:
            return False
        window = _load_window(session, first)
        passes = _select_one_per_pass(window)
        sightings = _load_sightings(session, first, [read.read_at for read in passes])
        animal_ids = dict(session.execute(select(AnimalRow.eid, AnimalRow.id)).all())

    eids, animal_indices = np.unique([read.eid for read in passes], return_inverse=True)
    with embeddings.lock:
        ongoing_ids = {sighting.id for sighting in sightings if sighting.ongoing}
        vectors = embeddings.get_embeddings([sighting.id for sighting in sightings], ongoing_ids)
        prior_sums = np.zeros((len(eids), vectors.shape[1]), np.float32)
        for index, eid in enumerate(eids if vectors.any() else ()):
            if photos := herd.get(animal_ids.get(eid, 0)):
                (centroid,) = embeddings.compute_mean_embeddings(
                    [[photo.embedding for photo in photos]]
                )
                prior_sums[index] = _GALLERY_WEIGHT * centroid
    times = np.array([read.read_at.timestamp() for read in passes])
    intervals = [(row.started_at.timestamp(), row.ended_at.timestamp()) for row in sightings]
    timeline = Timeline(*np.reshape(intervals, (-1, 2)).T)
    pairs = pair_reads(times, animal_indices, timeline, vectors, prior_sums)
    with database.begin_write() as session:
        matches = [(passes[pair.read], sightings[pair.sighting].id, pair) for pair in pairs]
        _save_pairs(session, window, {read.id for read in passes}, matches)
    return True


def _load_window(session: Session, first: RfidReadRow) -> list[_Row]:
    """Return the reads of `first`'s reader around it. Ids order the reads that share a time."""
    read = RfidReadRow
    query = select(read.id, read.eid, read.read_at, read.state, read.sighting_id)
    query = query.where(read.stream_id == first.stream_id, read.zone_id == first.zone_id)
    is_earlier = (read.read_at < first.read_at) | (read.id < first.id)
    before = query.where(read.read_at <= first.read_at, is_earlier)
    after = query.where(read.read_at >= first.read_at, ~is_earlier)
    earlier = session.execute(
        before.order_by(read.read_at.desc(), read.id.desc()).limit(_READS_BEFORE)
    ).all()
    return [
        *reversed(earlier),
        *session.execute(after.order_by(read.read_at, read.id).limit(_READS_AFTER)),
    ]


def _select_one_per_pass(reads: Sequence[_Row]) -> list[_Row]:
    """Drop the repeats of a tag that stays in range. Keep the first, unless another is paired."""
    passes: list[_Row] = []
    latest: dict[str, tuple[int, datetime]] = {}
    for read in reads:
        index, previous_time = latest.get(read.eid, (0, datetime.min.replace(tzinfo=UTC)))
        if read.read_at - previous_time > _MAX_REPEAT_GAP:
            index = len(passes)
            passes.append(read)
        elif read.state in _PAIRED_STATES:
            passes[index] = read
        latest[read.eid] = index, read.read_at
    return sorted(passes, key=lambda read: read.read_at)


def _load_sightings(session: Session, reader: RfidReadRow, times: Sequence[datetime]) -> list[_Row]:
    """Return the sightings near any of `times` or, for a zone's reader, their intervals in it."""
    interval = ZoneIntervalRow if reader.zone_id else SightingRow
    query = select(SightingRow.id, SightingRow.ongoing, interval.started_at, interval.ended_at)
    query = query.where(SightingRow.stream_id == reader.stream_id, SightingRow.label.is_(None))
    if reader.zone_id:
        query = query.join_from(SightingRow, ZoneIntervalRow)
        query = query.where(ZoneIntervalRow.zone_id == reader.zone_id)
    max_gap = 2 * _SEARCH_RADIUS + _MAX_LEAD_TIME
    breaks = [index for index in range(1, len(times)) if times[index] - times[index - 1] > max_gap]
    sightings: list[_Row] = []
    for first, stop in zip([0, *breaks], [*breaks, len(times)], strict=True):
        start, end = times[first] - _SEARCH_RADIUS, times[stop - 1] + _SEARCH_RADIUS
        is_near = SightingRow.started_at.between(start - _MAX_LEAD_TIME, end)
        sightings += session.execute(query.where(is_near, interval.ended_at >= start))
    return sorted(sightings, key=lambda sighting: sighting.started_at)


def _save_pairs(
    session: Session,
    window: Sequence[_Row],
    pass_ids: set[int],
    matches: Sequence[tuple[_Row, int, ReadPair]],
) -> None:
    """Update the unpaired reads of `window`, and their evidence, from `(read, sighting id,
    pair)`.
    """
    unpaired = select(RfidReadRow.id).where(
        RfidReadRow.id.in_([read.id for read in window]), RfidReadRow.state.not_in(_PAIRED_STATES)
    )
    unpaired_ids = set(session.scalars(unpaired))  # some may have been deleted meanwhile
    ended = select(SightingRow.id).where(
        SightingRow.id.in_({sighting_id for _, sighting_id, _ in matches}), ~SightingRow.ongoing
    )
    ended_ids = set(session.scalars(ended))
    paired_eids = {read.sighting_id: read.eid for read in window if read.state in _PAIRED_STATES}
    updates: dict[int, dict[str, object]] = {
        read.id: {"state": state}
        for read in window
        if read.id in unpaired_ids
        and (state := ReadState.OPEN if read.id in pass_ids else ReadState.DOUBLE) != read.state
        and read.state != ReadState.DOUBLE
    }
    claims = []
    for read, sighting_id, pair in sorted(matches, key=lambda match: not match[2].is_confident):
        if read.id not in unpaired_ids or sighting_id not in ended_ids:
            continue
        if sighting_id in paired_eids:
            if paired_eids[sighting_id] == read.eid:
                updates[read.id] = {"state": ReadState.DOUBLE}
            continue
        if pair.is_confident:
            paired_eids[sighting_id] = read.eid
            updates[read.id] = {
                "state": ReadState.PAIRED,
                "sighting_id": sighting_id,
                "offset": pair.offset,
            }
        claims.append(
            {
                "sighting_id": sighting_id,
                "source": IdentitySource.RFID,
                "kind": ClaimKind.ACCEPTED if pair.is_confident else ClaimKind.TENTATIVE,
                "eid": read.eid,
                "read_id": read.id,
                "probability": round(pair.probability, 3),
            }
        )
    if updates:
        rows = [{"id": read_id, **values} for read_id, values in updates.items()]
        session.execute(update(RfidReadRow), sorted(rows, key=len))
    _replace_read_claims(session, unpaired_ids, claims)


def _replace_read_claims(
    session: Session, read_ids: set[int], claims: Sequence[dict[str, Any]]
) -> None:
    """Make `claims` the only evidence of `read_ids`. A repeated claim only updates its score."""
    query = select(EvidenceRow).where(EvidenceRow.read_id.in_(read_ids), NOT_REVOKED)
    outdated = {(row.read_id, row.sighting_id, row.kind): row for row in session.scalars(query)}
    new_claims = []
    for claim in claims:
        row = outdated.pop((claim["read_id"], claim["sighting_id"], claim["kind"]), None)
        if row is None:
            new_claims.append(claim)
        elif row.probability != claim["probability"]:
            row.probability = claim["probability"]
            get_pending_changes(session).sighting_ids.add(row.sighting_id)
    if outdated:
        revoke_evidence(session, EvidenceRow.id.in_([row.id for row in outdated.values()]))
    append_evidence(session, new_claims)
