"""Time budgets, and the attention list."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic_core import to_json

from herdsight.api.parameters import (
    MAX_ID,
    ContextDependency,
    FarmTime,
    Format,
    Id,
    create_table_response,
)
from herdsight.records.track_exports import export_time_budgets
from herdsight_gallery.analytics.attention import AttentionItem
from herdsight_gallery.analytics.time_budgets import Interval, TimeBudgets, build_time_budgets
from herdsight_gallery.db.database import Page

router = APIRouter(tags=["reports"])


@router.get("/reports/time-budget", response_model=TimeBudgets)
def get_time_budgets(
    context: ContextDependency,
    since: Annotated[
        FarmTime | None, Query(description="By default, six days before today")
    ] = None,
    until: Annotated[FarmTime | None, Query(description="By default, now")] = None,
    group: Annotated[str | None, Query(max_length=200)] = None,
    animal: Annotated[int | None, Query(ge=0, le=MAX_ID, description="An animal's id")] = None,
    interval: Interval = "day",
    format: Format = "json",
) -> Response:
    """Minutes of lying, standing, feeding and drinking, for each cow, group and camera."""
    budgets = build_time_budgets(context.registry.database, since, until, group, interval, animal)
    if format == "json":  # skips FastAPI's validation of every row
        return Response(to_json(budgets), media_type="application/json")
    return create_table_response(export_time_budgets(budgets.items), format)


@router.get("/attention")
def list_attention_items(
    context: ContextDependency,
    acknowledged: Annotated[bool, Query(description="Include those marked as checked")] = False,
) -> Page[AttentionItem]:
    """The cows whose behaviour has changed, the most urgent first. It is no diagnosis."""
    context.registry.attention.refresh_if_stale()
    return Page(context.registry.attention.list_items(acknowledged), None)


@router.post("/attention/{item_id}/acknowledge")
def acknowledge_attention_item(context: ContextDependency, item_id: Id) -> AttentionItem:
    """Marks her as checked, which hides the item for as long as this change lasts."""
    return context.registry.attention.acknowledge_item(item_id)
