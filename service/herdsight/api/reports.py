"""`/reports/daily`, a cow's own days, and the farm's preferences that they depend on."""

from datetime import date, datetime
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field
from pydantic_core import to_json

from herdsight.api.parameters import ContextDependency, Day, Format, Id, create_table_response
from herdsight.records import exports
from herdsight_gallery.analytics.daily_reports import AnimalDailySummary, DailyReport
from herdsight_gallery.db.database import Page
from herdsight_gallery.system.preferences import FarmPreferences

router = APIRouter(tags=["reports"])

DateQuery = Annotated[Day | None, Query(alias="date", description="By default, the farm's today")]


class FarmChanges(BaseModel, extra="forbid"):
    timezone: str = Field("UTC", examples=["Europe/Amsterdam"])
    missing_hours: float = Field(12, gt=0, le=240, description="Of watching, without seeing her")


@router.get("/reports/daily", response_model=DailyReport)
def get_daily_report(
    context: ContextDependency, day: DateQuery = None, format: Format = "json"
) -> DailyReport | Response:
    """Who was seen where and for how long, who is missing, and when each camera was down."""
    farm = context.registry.preferences.get_preferences()
    report = context.registry.daily_reports.build_report(day or _get_today(farm), farm)
    if format == "json":  # FastAPI would first check every row again
        return Response(to_json(report), media_type="application/json")
    return create_table_response(exports.export_daily_report(context.registry, report), format)


@router.get("/gallery/{animal_id}/days")
def list_animal_days(
    context: ContextDependency,
    animal_id: Id,
    day: DateQuery = None,
    days: Annotated[int, Query(ge=1, le=366)] = 14,
) -> Page[AnimalDailySummary]:
    """Her time at each camera and in each zone, on the days up to `date`."""
    farm = context.registry.preferences.get_preferences()
    return Page(
        context.registry.daily_reports.list_animal_days(
            animal_id, day or _get_today(farm), days, farm
        ),
        None,
    )


@router.get("/farm")
def get_farm(context: ContextDependency) -> FarmPreferences:
    return context.registry.preferences.get_preferences()


@router.patch("/farm")
def update_farm(context: ContextDependency, changes: FarmChanges) -> FarmPreferences:
    return context.registry.preferences.update_preferences(changes.model_dump(exclude_unset=True))


def _get_today(farm: FarmPreferences) -> date:
    return datetime.now(farm.zone).date()
