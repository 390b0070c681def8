"""All the repositories of one data directory, on one database."""

from pathlib import Path

from herdsight_gallery.activity.camera_frames import CameraFrameRepository
from herdsight_gallery.activity.locations import LocationRepository
from herdsight_gallery.activity.recording_log import RecordingLog
from herdsight_gallery.activity.retention import RetentionPolicy
from herdsight_gallery.activity.sighting_reports import SightingReportRepository
from herdsight_gallery.activity.sightings import SightingRepository
from herdsight_gallery.activity.snapshots import SnapshotRepository
from herdsight_gallery.activity.streams import StreamRepository
from herdsight_gallery.activity.tracks import TrackRepository
from herdsight_gallery.activity.uptime import UptimeRepository
from herdsight_gallery.activity.zones import ZoneRepository
from herdsight_gallery.analytics.attention import AttentionList
from herdsight_gallery.analytics.daily_reports import DailyReportRepository
from herdsight_gallery.db.database import Database
from herdsight_gallery.herd.animals import AnimalRepository
from herdsight_gallery.herd.photo_store import PhotoStore
from herdsight_gallery.herd.photos import PhotoRepository
from herdsight_gallery.herd.previews import PreviewRepository
from herdsight_gallery.identity.decisions import DecisionService
from herdsight_gallery.identity.imports import ImportRepository
from herdsight_gallery.identity.reads import RfidReadRepository
from herdsight_gallery.identity.writer import IdentityWriter
from herdsight_gallery.reid.adaptations import AdaptationRepository
from herdsight_gallery.system.jobs import JobRepository
from herdsight_gallery.system.keys import ApiKeyRepository
from herdsight_gallery.system.leases import LeaseRepository
from herdsight_gallery.system.outbox import Outbox
from herdsight_gallery.system.preferences import PreferenceRepository

DATABASE_FILE = "herdsight.db"


class Registry:
    def __init__(
        self, directory: Path, url: str | None = None, storage: Path | None = None
    ) -> None:
        """`url` and `storage` replace the directory's own SQLite file and photos."""
        self.database = Database(url or directory / DATABASE_FILE)
        self.photo_store = PhotoStore((storage or directory) / "photos", self.database)
        self.identity_writer = IdentityWriter(self.database, self.photo_store)
        self.database.resolve_changes = self.identity_writer.apply_changes
        self.animals = AnimalRepository(self.database)
        self.photos = PhotoRepository(self.database, self.photo_store)
        self.previews = PreviewRepository(self.database)
        self.streams = StreamRepository(self.database)
        self.camera_frames = CameraFrameRepository(self.database)
        self.sightings = SightingRepository(self.database)
        self.snapshots = SnapshotRepository(self.database)
        self.sighting_reports = SightingReportRepository(self.database, self.identity_writer)
        self.recording_log = RecordingLog(self.database)
        self.tracks = TrackRepository(self.database)
        self.locations = LocationRepository(self.database)
        self.retention = RetentionPolicy(self.database, self.identity_writer)
        self.decisions = DecisionService(self.database, self.photo_store, self.photos)
        self.reads = RfidReadRepository(self.database)
        self.imports = ImportRepository(self.database, self.identity_writer)
        self.jobs = JobRepository(self.database)
        self.adaptations = AdaptationRepository(self.database)
        self.leases = LeaseRepository(self.database)
        self.zones = ZoneRepository(self.database)
        self.uptime = UptimeRepository(self.database)
        self.daily_reports = DailyReportRepository(self.database)
        self.attention = AttentionList(self.database)
        self.keys = ApiKeyRepository(self.database)
        self.preferences = PreferenceRepository(self.database)
        self.outbox = Outbox(self.database)
