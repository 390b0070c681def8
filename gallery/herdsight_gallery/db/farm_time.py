"""The farm's time zone and date, for code that is inside a transaction."""

from datetime import date, datetime
from zoneinfo import ZoneInfo

from sqlalchemy.orm import Session
from tzlocal import get_localzone_name

from herdsight_gallery.db.tables import PreferenceRow, get_utc_now


def get_timezone_name(session: Session) -> str:
    preference = session.get(PreferenceRow, "timezone")
    return preference.value if preference else get_localzone_name() or "UTC"


def get_local_date(session: Session, moment: datetime) -> date:
    return moment.astimezone(ZoneInfo(get_timezone_name(session))).date()


def get_today(session: Session) -> date:
    return get_local_date(session, get_utc_now())
