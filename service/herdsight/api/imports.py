"""`/imports`, and the other routes that take out what has come in."""

from typing import Annotated

from fastapi import APIRouter, Query

from herdsight.api.parameters import MAX_ID, ContextDependency, Cursor, Id, Limit, Time
from herdsight_gallery.db.database import Page
from herdsight_gallery.identity.imports import Import, ImportKind, Removal
from herdsight_gallery.identity.reads import PairingCounts

router = APIRouter(tags=["imports"])

Apply = Annotated[bool, Query(description="With false, it only counts what it would remove")]


@router.get("/imports")
def list_imports(
    context: ContextDependency,
    kind: ImportKind | None = None,
    stream: Annotated[int | None, Query(ge=0, le=MAX_ID, description="A stream's id")] = None,
    cursor: Cursor = 0,
    limit: Limit = 100,
) -> Page[Import]:
    """Each upload of reads, recorded file and applied herd list, newest first."""
    return context.registry.imports.get_page(kind, stream, cursor, limit)


@router.get("/imports/{import_id}/pairing")
def count_pairings(context: ContextDependency, import_id: Id) -> PairingCounts:
    """How many of the reads that this import added are paired with a visit."""
    return context.registry.reads.count_pairings(import_id)


@router.delete("/imports/{import_id}")
def delete_import(context: ContextDependency, import_id: Id, apply: Apply = True) -> Removal:
    """Takes out what one import brought, with the names and photos that followed from it."""
    return context.registry.imports.delete_import(import_id, apply)


@router.delete("/streams/{stream_id}/reads")
def delete_reads(context: ContextDependency, stream_id: Id, apply: Apply = True) -> Removal:
    """Deletes all of this camera's reads, with the photos and the names that they gave."""
    return context.registry.imports.delete_reads(stream_id, apply)


@router.delete("/streams/{stream_id}/sightings")
def delete_sightings(
    context: ContextDependency, stream_id: Id, since: Time, until: Time, apply: Apply = True
) -> Removal:
    """Deletes what this camera showed in that time, which then counts as not watched."""
    return context.registry.imports.delete_footage(stream_id, (since, until), apply)
