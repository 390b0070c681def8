"""Synthetic sightings and reads in a real registry."""

from datetime import UTC, datetime, timedelta

from sqlalchemy import select

from herdsight_gallery.activity.sighting_reports import AppearanceMatch, SightingReport
from herdsight_gallery.activity.snapshots import Snapshot
from herdsight_gallery.db.tables import ReadState, RfidReadRow, ZoneIntervalRow
from herdsight_gallery.identity import photo_selection
from herdsight_gallery.identity.evidence import append_evidence
from herdsight_gallery.identity.track_embeddings import TrackEmbeddingCache

START_TIME = datetime(2025, 3, 3, 6, tzinfo=UTC)
FINGERPRINT = "made up"


def get_time_at(seconds):
    return START_TIME + timedelta(seconds=float(seconds))


def format_eid(cow):
    return f"982{cow:012d}"


def create_embedding_cache(registry, herd):
    return TrackEmbeddingCache(registry.database, herd.model, FINGERPRINT, embed=None)


def save_sighting(
    registry,
    stream_id,
    start,
    end=None,
    animal_id=None,
    snapshots=(),
    *,
    ongoing=False,
    zone_intervals=(),
    sighting_id=None,
    owner=None,
    similarity=0.5,
    probability=0.8,
    photo_id=None,
):
    """Store a camera's report. `zone_intervals` has a `(zone id, start, end)` for each."""
    match = animal_id and AppearanceMatch(animal_id, similarity, probability, photo_id, True)
    times = start.timestamp(), (end or start).timestamp()
    report = SightingReport(*times, match, tuple(snapshots), finished=not ongoing)
    sighting = registry.sighting_reports.save_report(stream_id, report, sighting_id, owner=owner)
    if zone_intervals:
        with registry.database.begin_write() as session:
            session.add_all(
                ZoneIntervalRow(
                    sighting_id=sighting.id, zone_id=zone_id, started_at=first, ended_at=last
                )
                for zone_id, first, last in zone_intervals
            )
    return sighting


def create_snapshots(herd, cow):
    return [Snapshot(b"", crop.to_bytes(), FINGERPRINT) for crop in herd.sample_embeddings(cow, 3)]


def add_sightings(registry, herd, sightings, **options):
    """Store each `(stream id, cow of herd, start seconds, end seconds)`. Return the ids."""
    return [
        save_sighting(
            registry,
            stream_id,
            get_time_at(start),
            get_time_at(end),
            snapshots=create_snapshots(herd, cow),
            **options,
        ).id
        for stream_id, cow, start, end in sightings
    ]


def add_paired_read(registry, sighting_id, eid, import_name="reads.csv"):
    """Import a read, pair it with `sighting_id` as the pairing would, and return the import id."""
    (sighting,) = registry.sightings.get_sightings([sighting_id])
    result = registry.reads.add_reads(
        sighting.stream.id, None, [(eid, sighting.start)], import_name
    )
    with registry.database.begin_write() as session:
        read = session.scalars(select(RfidReadRow).filter_by(import_id=result.import_id)).one()
        read.state, read.sighting_id = ReadState.PAIRED, sighting_id
        claim = {"source": "rfid", "kind": "accepted", "eid": eid, "probability": 0.99}
        append_evidence(session, [{"sighting_id": sighting_id, "read_id": read.id, **claim}])
    return result.import_id


def get_tags(registry, sighting_ids):
    sightings = {
        sighting.id: sighting for sighting in registry.sightings.get_sightings(sighting_ids)
    }
    return [sightings[key].animal and sightings[key].animal.tag for key in sighting_ids]


def enroll_requested_photos(registry, create_crop):
    """Complete every photo request, with `create_crop(sighting_id)` for each sampled sighting."""
    for request in photo_selection.iterate_requests(registry.database):
        if crops := [create_crop(sighting_id) for sighting_id in request.sample]:
            photo_selection.enroll_selected(
                registry.photos, registry.photo_store, request.animal_id, crops
            )
        photo_selection.complete_request(registry.database, request)
