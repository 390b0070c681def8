"""Collects a video's incremental tracklet reports into whole tracks."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from herdsight.tracking.tracklet import TrackletReport
from herdsight_gallery.activity.track_points import TrackPoint


class ReportCollector:
    def __init__(self) -> None:
        self._latest: dict[int, TrackletReport] = {}
        self._points: defaultdict[int, list[TrackPoint]] = defaultdict(list)

    def add_reports(self, reports: Iterable[TrackletReport]) -> None:
        for report in reports:
            for number in report.merged_numbers:
                self._latest.pop(number, None)
                self._points[report.number] += self._points.pop(number, [])
            self._latest[report.number] = report
            self._points[report.number] += report.points

    def pop_reports(self) -> list[TrackletReport]:
        """Return each tracklet's last report with all its points, in order of start."""
        reports = [
            replace(
                report, points=tuple(sorted(self._points.pop(number), key=lambda point: point.time))
            )
            for number, report in self._latest.items()
        ]
        self._latest = {}
        return sorted(reports, key=lambda report: report.start)
