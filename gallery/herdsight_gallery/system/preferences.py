"""Farm preferences that are edited on the page, as opposed to the installer's settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo, available_timezones

from sqlalchemy import select

from herdsight_gallery.db.database import Database
from herdsight_gallery.db.farm_time import get_timezone_name
from herdsight_gallery.db.revision import increment_revision
from herdsight_gallery.db.tables import PreferenceRow
from herdsight_gallery.errors import InvalidValueError

ColumnChoice = tuple[Sequence[str], Mapping[str, str | None]]  # headings; each field's heading
_COLUMN_CHOICES, _MAX_COLUMN_CHOICES = "column_choices", 20


@dataclass(frozen=True)
class FarmPreferences:
    farm_id: str  # separates farms on one broker
    timezone: str
    missing_hours: float = 12

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    def get_local_date(self, moment: datetime) -> date:
        """Return the farm's calendar date at `moment`."""
        return moment.astimezone(self.zone).date()

    def to_utc(self, moment: datetime) -> datetime:
        """A naive `moment` is in the farm's time zone."""
        return (moment if moment.tzinfo else moment.replace(tzinfo=self.zone)).astimezone(UTC)


class PreferenceRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get_preferences(self) -> FarmPreferences:
        with self._database.begin_read() as session:
            rows = select(PreferenceRow).where(PreferenceRow.key != _COLUMN_CHOICES)
            stored = {row.key: row.value for row in session.scalars(rows)}
            stored["timezone"] = get_timezone_name(session)
        return FarmPreferences(**stored)

    def update_preferences(self, changes: Mapping[str, object]) -> FarmPreferences:
        if "timezone" in changes and changes["timezone"] not in available_timezones():
            raise InvalidValueError("the timezone must be a name such as Europe/Amsterdam")
        with self._database.begin_write() as session:
            for key, value in changes.items():
                session.merge(PreferenceRow(key=key, value=value))
            if "timezone" in changes:
                increment_revision(session)
        return self.get_preferences()

    def get_column_choices(self) -> list[ColumnChoice]:
        """Return the saved column mappings for herd lists, the newest first."""
        with self._database.begin_read() as session:
            row = session.get(PreferenceRow, _COLUMN_CHOICES)
            return row.value if row else []

    def save_column_choice(self, headings: list[str], choice: Mapping[str, str | None]) -> None:
        others = [entry for entry in self.get_column_choices() if entry[0] != headings]
        self.update_preferences(
            {_COLUMN_CHOICES: [(headings, dict(choice)), *others][:_MAX_COLUMN_CHOICES]}
        )
