"""Stores and lists RFID reads."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import batched, chain

from sqlalchemy import exists, func, insert, select
from sqlalchemy.orm import Session

from herdsight_gallery.db.database import Database, Page
from herdsight_gallery.db.tables import (
    AnimalRow,
    FormerEidRow,
    ImportRow,
    ReadState,
    RfidReadRow,
    StreamRow,
    ZoneRow,
)
from herdsight_gallery.errors import NotFoundError
from herdsight_gallery.herd.animal_lookup import AnimalSelector, find_or_add_animal
from herdsight_gallery.herd.identifiers import clean_eid
from herdsight_gallery.system.preferences import PreferenceRepository

MAX_CLOCK_LEAD = timedelta(minutes=20)  # a time further ahead than this is in the future
_BATCH_SIZE = 5000
_MAX_LISTED_SIGHTINGS = 12  # of an unknown eid
_IS_UNKNOWN_EID = ~exists().where(AnimalRow.eid == RfidReadRow.eid) & ~exists().where(
    FormerEidRow.eid == RfidReadRow.eid, FormerEidRow.worn_until >= RfidReadRow.read_at
)


@dataclass(frozen=True)
class RfidRead:
    id: int
    eid: str
    time: datetime  # by the reader's clock
    zone: int | None
    state: ReadState
    sighting: int | None  # the sighting that it is paired with
    offset: float | None  # the seconds that the reader's clock was ahead of the camera's


@dataclass(frozen=True)
class ReadImportResult:
    added: int
    already_there: int
    unknown_eids: list[str]
    import_id: int | None = None


@dataclass(frozen=True)
class PairingCounts:
    pending: int
    paired: int
    unpaired: int
    repeated: int  # reads that repeat another of the same pass


@dataclass(frozen=True)
class UnknownEid:
    eid: str
    reads: int
    last_read: datetime
    sightings: list[int]  # the latest that are paired with it


@dataclass(frozen=True)
class DailyAccuracy:
    """Counts of a day's paired sightings, by how their vote compares with the read."""

    day: date
    right: int
    wrong: int
    unnamed: int


class RfidReadRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add_reads(
        self,
        stream_id: int,
        zone: int | str | None,
        reads: Collection[tuple[str, datetime]],
        import_name: str | None = None,
        apply: bool = True,
    ) -> ReadImportResult:
        """Store the `(eid, time)` pairs that are not stored yet.

        Args:
            zone: The id or the name of the reader's zone.
            import_name: Records the reads as an import of this name, which can be deleted alone.
            apply: If false, only count.
        """
        unique_reads = dict.fromkeys(sorted(reads, key=lambda read: read[1]))
        with (self._database.begin_write if apply else self._database.begin_read)() as session:
            reader = {"stream_id": stream_id, "zone_id": _resolve_zone_id(session, stream_id, zone)}
            stored_ids = _find_stored_reads(session, reader, unique_reads)
            new_reads = [read for read in unique_reads if read not in stored_ids]
            import_id = None
            if apply and import_name is not None and unique_reads:
                import_id = _add_import(
                    session, stream_id, import_name, list(unique_reads), stored_ids.values()
                )
            for batch in batched(new_reads if apply else (), _BATCH_SIZE, strict=False):
                columns = {**reader, "state": ReadState.NEW, "import_id": import_id}
                rows = [{**columns, "eid": eid, "read_at": time} for eid, time in batch]
                session.connection().execute(insert(RfidReadRow), rows)
            known_eids = {*session.scalars(select(AnimalRow.eid))}
        unknown_eids = sorted({eid for eid, _ in reads} - known_eids)
        return ReadImportResult(
            len(new_reads), len(reads) - len(new_reads), unknown_eids, import_id
        )

    def get_page(
        self, stream_id: int, before: int | None = None, limit: int = 100
    ) -> Page[RfidRead]:
        """Return the reads with an id below `before`, the last stored first."""
        query = select(RfidReadRow).where(RfidReadRow.stream_id == stream_id)
        query = query.where(RfidReadRow.id < before) if before else query
        with self._database.begin_read() as session:
            rows = session.scalars(query.order_by(RfidReadRow.id.desc()).limit(limit + 1))
            reads = [
                RfidRead(
                    row.id,
                    row.eid,
                    row.read_at,
                    row.zone_id or None,
                    ReadState(row.state),
                    row.sighting_id,
                    row.offset,
                )
                for row in rows
            ]
        return Page.from_items(reads, limit, lambda read: read.id)

    def list_unknown_eids(self, limit: int = 1000) -> list[UnknownEid]:
        """Return the eids that no animal has, the most often read first."""
        states = (ReadState.NEW, ReadState.OPEN, ReadState.PAIRED)
        totals = select(RfidReadRow.eid, func.count(), func.max(RfidReadRow.read_at))
        totals = totals.where(RfidReadRow.state.in_(states), _IS_UNKNOWN_EID).group_by(
            RfidReadRow.eid
        )
        rank = func.row_number().over(
            partition_by=RfidReadRow.eid, order_by=RfidReadRow.read_at.desc()
        )
        paired = select(RfidReadRow.eid, RfidReadRow.sighting_id, rank.label("rank"))
        ranked = paired.where(
            RfidReadRow.state == ReadState.PAIRED, RfidReadRow.sighting_id.is_not(None)
        ).subquery()
        latest = (
            select(ranked).where(ranked.c.rank <= _MAX_LISTED_SIGHTINGS).order_by(ranked.c.rank)
        )
        sighting_ids = defaultdict[str, list[int]](list)
        with self._database.begin_read() as session:
            for eid, sighting_id, _ in session.execute(latest):
                sighting_ids[eid].append(sighting_id)
            rows = session.execute(
                totals.order_by(func.count().desc(), RfidReadRow.eid).limit(limit)
            )
            return [UnknownEid(eid, count, last, sighting_ids[eid]) for eid, count, last in rows]

    def get_unknown_eids_by_sighting(self, sighting_ids: Collection[int]) -> dict[int, str]:
        """Return the eid of each of `sighting_ids` that is paired with an eid that no
        animal has.
        """
        query = select(RfidReadRow.sighting_id, RfidReadRow.eid, RfidReadRow.state)
        return {
            row.sighting_id: row.eid
            for batch in batched(sighting_ids, _BATCH_SIZE, strict=False)
            for row in self._database.fetch_rows(query.where(RfidReadRow.sighting_id.in_(batch)))
            if row.state == ReadState.PAIRED
        }

    def add_animals(self, eids: Sequence[str]) -> int:
        """Add an animal for each eid, with the eid as its tag. Return how many were new."""
        with self._database.begin_write() as session:
            columns = AnimalRow.tag, AnimalRow.name, AnimalRow.eid, AnimalRow.national_id
            used = set(chain.from_iterable(session.execute(select(*columns))))
            # An eid that is no animal's identifier cannot conflict, so it needs no lookup.
            unused = dict.fromkeys(eid for eid in eids if eid == clean_eid(eid) and eid not in used)
            session.add_all(AnimalRow(tag=eid, tag_key=eid, eid=eid) for eid in unused)
            selectors = (AnimalSelector(tag=eid, eid=eid) for eid in eids if eid not in unused)
            return len(unused) + sum(find_or_add_animal(session, item).is_new for item in selectors)

    def count_pairings(self, import_id: int) -> PairingCounts:
        """Count the reads that the import `import_id` added, by their state."""
        query = select(RfidReadRow.state, func.count()).filter_by(import_id=import_id)
        with self._database.begin_read() as session:
            if session.get(ImportRow, import_id) is None:
                raise NotFoundError(f"there is no import {import_id}")
            counts = Counter(dict(session.execute(query.group_by(RfidReadRow.state)).all()))
        return PairingCounts(
            counts[ReadState.NEW],
            counts[ReadState.PAIRED] + counts[ReadState.NAMED],
            counts[ReadState.OPEN],
            counts[ReadState.DOUBLE],
        )

    def get_daily_accuracy(self, day_count: int) -> list[DailyAccuracy]:
        """Return the last `day_count` days that have scored reads, oldest first."""
        farm = PreferenceRepository(self._database).get_preferences()
        is_named = RfidReadRow.state == ReadState.NAMED
        counts = defaultdict[date, Counter[str | None]](Counter)
        with self._database.begin_read() as session:
            if newest := session.scalar(select(func.max(RfidReadRow.read_at)).where(is_named)):
                query = select(RfidReadRow.read_at, RfidReadRow.outcome).where(
                    is_named,
                    RfidReadRow.read_at > newest - timedelta(day_count + 1),
                    RfidReadRow.outcome.in_(("right", "wrong", "unnamed")),
                )
                for time, outcome in session.execute(query):
                    counts[farm.get_local_date(time)][outcome] += 1
        return [
            DailyAccuracy(day, outcomes["right"], outcomes["wrong"], outcomes["unnamed"])
            for day, outcomes in sorted(counts.items())[-day_count:]
        ]


def _find_stored_reads(
    session: Session, reader: dict[str, int], reads: Collection[tuple[str, datetime]]
) -> dict[tuple[str, datetime], int]:
    """Return the ids of those of `reads` that `reader` has already."""
    query = select(RfidReadRow.eid, RfidReadRow.read_at, RfidReadRow.id).filter_by(**reader)
    return {
        (eid, time): read_id
        for times in batched({time for _, time in reads}, _BATCH_SIZE, strict=False)
        for eid, time, read_id in session.execute(query.where(RfidReadRow.read_at.in_(times)))
        if (eid, time) in reads
    }


def _add_import(
    session: Session,
    stream_id: int,
    name: str,
    reads: Sequence[tuple[str, datetime]],
    duplicate_ids: Iterable[int],
) -> int:
    """Record an import of the sorted `reads`, with the id ranges of those stored before it."""
    ranges: list[list[int]] = []
    for read_id in sorted(duplicate_ids):
        if ranges and ranges[-1][1] == read_id - 1:
            ranges[-1][1] = read_id
        else:
            ranges.append([read_id, read_id])
    row = ImportRow(
        kind="reads",
        name=name,
        stream_id=stream_id,
        started_at=reads[0][1],
        ended_at=reads[-1][1],
        row_count=len(reads),
        details={"duplicate_ranges": ranges},
    )
    session.add(row)
    session.flush()
    return row.id


def _resolve_zone_id(session: Session, stream_id: int, zone: int | str | None) -> int:
    stream = session.get(StreamRow, stream_id)
    if stream is None or stream.removed:
        raise NotFoundError(f"there is no stream {stream_id}")
    if zone is None:
        return 0
    conditions = ZoneRow.stream_id == stream_id, ZoneRow.removed_at.is_(None), ~ZoneRow.ignore
    zones = session.execute(select(ZoneRow.id, ZoneRow.name).where(*conditions)).all()
    key = str(zone).strip().casefold()
    by_name = [row.id for row in zones if isinstance(zone, str) and row.name.casefold() == key]
    if zone_ids := by_name or [row.id for row in zones if str(row.id) == key]:
        return zone_ids[0]
    raise NotFoundError(f"stream {stream_id} has no zone {zone} in which time is counted")
