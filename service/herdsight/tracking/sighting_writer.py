"""Writes one stream's tracklet reports to the registry as sightings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from herdsight.app.disk import DiskMonitor
from herdsight.tracking.tracklet import TrackletReport
from herdsight_gallery.activity.sighting_reports import SightingReportRepository
from herdsight_gallery.activity.sightings import Sighting

_MIN_SAVE_INTERVAL_SECONDS, _MAX_SAVE_INTERVAL_SECONDS = 2, 5
_MAX_UNSAVED_TRACKLETS, _MAX_UNSAVED_POINTS = 1000, 2000  # while the database is unavailable


@dataclass(frozen=True)
class SightingUpdate:
    sighting: Sighting
    replaces: int | None  # a sighting that was merged into this one


@dataclass
class _Entry:
    """A tracklet's latest report, with all its unsaved points, and what has been saved."""

    report: TrackletReport
    saved: TrackletReport | None = None
    sighting_id: int | None = None
    replaces: list[int] = field(default_factory=list)  # sightings yet to be merged into it
    announced_ids: set[int | None] = field(default_factory=set)

    @property
    def has_update(self) -> bool:
        is_renamed = not self.saved or self.saved.animal_id != self.report.animal_id
        return is_renamed or bool(self.replaces) or self.report.finished

    @property
    def is_save_due(self) -> bool:
        interval = (self.report.end - self.report.start) / 20
        interval = min(max(interval, _MIN_SAVE_INTERVAL_SECONDS), _MAX_SAVE_INTERVAL_SECONDS)
        return not self.saved or self.report.end - self.saved.end >= interval


class SightingWriter:
    def __init__(
        self,
        repository: SightingReportRepository,
        disk: DiskMonitor,
        stream_id: int,
        owner: str | None,
    ) -> None:
        self._repository, self._disk = repository, disk
        self._stream_id, self._owner = stream_id, owner
        # An entry stays until its end is stored, so a failed write is retried.
        self._entries: dict[int, _Entry] = {}

    def write_reports(self, reports: Sequence[TrackletReport]) -> Iterator[SightingUpdate]:
        """Yield a sighting when it starts, changes its identity, absorbs another, or ends."""
        for report in reports:
            self._add_report(report)
        while len(self._entries) > _MAX_UNSAVED_TRACKLETS:
            del self._entries[next(iter(self._entries))]
        for entry in list(self._entries.values()):
            while entry.replaces[1:]:  # a write merges one; only an outage leaves several
                yield self._save_entry(entry, is_partial=True)
            if entry.has_update:
                yield self._save_entry(entry)
            elif entry.is_save_due:
                self._save_entry(entry)

    def get_sighting_id(self, tracklet_number: int) -> int | None:
        entry = self._entries.get(tracklet_number)
        return entry.sighting_id if entry else None

    def _add_report(self, report: TrackletReport) -> None:
        entry = self._entries.setdefault(report.number, _Entry(replace(report, points=())))
        merged = [
            self._entries.pop(number) for number in report.merged_numbers if number in self._entries
        ]
        entry.report = report.prepend_points(entry.report, *(other.report for other in merged))
        if len(entry.report.points) > _MAX_UNSAVED_POINTS:
            entry.report = replace(entry.report, points=entry.report.points[::2])
        for other in merged:
            entry.replaces += filter(None, [other.sighting_id, *other.replaces])
        entry.replaces.sort()

    def _save_entry(self, entry: _Entry, is_partial: bool = False) -> SightingUpdate:
        report, replaces = entry.report, next(iter(entry.replaces), None)
        saved_snapshots = entry.saved.snapshots if entry.saved else ()
        stores_snapshots = saved_snapshots != report.snapshots and not self._disk.is_nearly_full()
        if is_partial:
            report = replace(report, finished=False, points=())
        sighting = self._repository.save_report(
            self._stream_id,
            report if stores_snapshots else replace(report, snapshots=()),
            entry.sighting_id,
            replaces,
            report.animal_id not in entry.announced_ids,
            self._owner,
        )
        entry.sighting_id, entry.replaces = sighting.id, entry.replaces[1:]
        entry.saved = report if stores_snapshots else replace(report, snapshots=saved_snapshots)
        entry.announced_ids.add(report.animal_id)
        if not is_partial:
            entry.report = replace(report, points=())
        if report.finished:
            del self._entries[report.number]
        return SightingUpdate(sighting, replaces)
