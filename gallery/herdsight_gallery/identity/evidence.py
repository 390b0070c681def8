"""Appends and revokes rows of the evidence table. Each change marks its sighting for resolution."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Any

from sqlalchemy import ColumnElement, insert, select, update
from sqlalchemy.orm import Session

from herdsight_gallery.activity.sightings import IdentitySource
from herdsight_gallery.db.changes import get_pending_changes
from herdsight_gallery.db.tables import (
    EvidenceRow,
    PhotoRow,
    RemovedPhotoRow,
    SightingRow,
    get_utc_now,
)
from herdsight_gallery.identity.animal_references import MergeMap
from herdsight_gallery.identity.resolver import ClaimKind

NOT_REVOKED = EvidenceRow.revoked_at.is_(None)
STANDING = NOT_REVOKED & ~EvidenceRow.is_suspended
BATCH_SIZE = 1000


@dataclass(frozen=True)
class IdentityClaim:
    """What appearance or a camera link says of a sighting. `photo_id` is the nearest photo."""

    animal_id: int
    is_accepted: bool
    probability: float | None = None
    similarity: float | None = None
    photo_id: int | None = None


def append_evidence(session: Session, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert `rows`, each of which maps attributes of `EvidenceRow` to values."""
    if rows:
        session.execute(insert(EvidenceRow).execution_options(render_nulls=True), rows)
        get_pending_changes(session).sighting_ids.update(row["sighting_id"] for row in rows)


def revoke_evidence(session: Session, *conditions: ColumnElement[bool]) -> None:
    statement = update(EvidenceRow).where(NOT_REVOKED, *conditions).values(revoked_at=get_utc_now())
    statement = statement.returning(EvidenceRow.sighting_id)
    sighting_ids = session.connection().scalars(statement).all()
    get_pending_changes(session).sighting_ids.update(sighting_ids)


def replace_claims(
    session: Session,
    source: IdentitySource,
    claims: Mapping[int, IdentityClaim | None],
    update_scores: bool = True,
) -> None:
    """Make each of `claims`, by sighting id, that sighting's only evidence from `source`.

    A claim that repeats the standing one adds no row: with `update_scores` it updates that row's
    scores and photo. A claim is ignored if its photo is no longer one of its animal's, because
    it was computed before a move, an undo or a deletion.
    """
    rows_by_sighting = defaultdict[int, list[Any]](list)
    query = select(EvidenceRow.__table__).where(
        EvidenceRow.sighting_id.in_(claims), EvidenceRow.source == source, NOT_REVOKED
    )
    for row in session.connection().execute(query):
        rows_by_sighting[row.sighting_id].append(row)
    changed = {
        sighting_id: claim
        for sighting_id, claim in claims.items()
        if not _is_recorded(claim, rows_by_sighting[sighting_id], update_scores)
    }
    revoked_ids, updated_rows, new_rows = [], [], []
    for sighting_id, claim in _drop_stale_claims(session, changed).items():
        rows = rows_by_sighting[sighting_id]
        if claim and _is_recorded(claim, rows, compare_scores=False):
            updated_rows.append({"id": rows[0].id, **_get_scores(claim)})
            get_pending_changes(session).sighting_ids.add(sighting_id)
            continue
        revoked_ids += [row.id for row in rows]
        if claim:
            subject = {"sighting_id": sighting_id, "source": source, "animal_id": claim.animal_id}
            new_rows.append({**subject, "kind": _get_kind(claim), **_get_scores(claim)})
    if revoked_ids:
        revoke_evidence(session, EvidenceRow.id.in_(revoked_ids))
    if updated_rows:
        session.execute(update(EvidenceRow), updated_rows)
    append_evidence(session, new_rows)


def update_suspensions(session: Session, photo_ids: Collection[int]) -> None:
    """Suspend the matches to `photo_ids` whose photo is not of their animal, and resume the
    rest.
    """
    merges = MergeMap(session)
    for batch in batched(photo_ids, BATCH_SIZE, strict=False):
        owners = {
            row.id: row.animal_id
            for table in (PhotoRow, RemovedPhotoRow)
            for row in session.execute(select(table.id, table.animal_id).where(table.id.in_(batch)))
        }
        query = select(EvidenceRow.__table__).where(EvidenceRow.photo_id.in_(owners), NOT_REVOKED)
        toggled = [
            row
            for row in session.connection().execute(query)
            if row.is_suspended == (owners[row.photo_id] == merges.get_canonical_id(row.animal_id))
        ]
        if toggled:
            values = [{"id": row.id, "is_suspended": not row.is_suspended} for row in toggled]
            session.execute(update(EvidenceRow), values)
            get_pending_changes(session).sighting_ids.update(row.sighting_id for row in toggled)


def _is_recorded(claim: IdentityClaim | None, rows: Sequence[Any], compare_scores: bool) -> bool:
    if claim is None or len(rows) != 1:
        return claim is None and not rows
    expected = {"animal_id": claim.animal_id, "kind": _get_kind(claim), "is_suspended": False}
    expected |= _get_scores(claim) if compare_scores else {}
    return all(getattr(rows[0], column) == value for column, value in expected.items())


def _drop_stale_claims(
    session: Session, claims: Mapping[int, IdentityClaim | None]
) -> dict[int, IdentityClaim | None]:
    """Return `claims` without those of deleted sightings, or of photos that have changed hands."""
    if not claims:
        return {}
    existing_ids = set(session.scalars(select(SightingRow.id).where(SightingRow.id.in_(claims))))
    photo_ids = {claim.photo_id for claim in claims.values() if claim}
    query = select(PhotoRow.id, PhotoRow.animal_id).where(PhotoRow.id.in_(photo_ids - {None}))
    owners, merges = dict(session.execute(query).all()), MergeMap(session)
    return {
        sighting_id: claim
        for sighting_id, claim in claims.items()
        if sighting_id in existing_ids
        and (
            not (claim and claim.photo_id)
            or owners.get(claim.photo_id) == merges.get_canonical_id(claim.animal_id)
        )
    }


def _get_kind(claim: IdentityClaim) -> ClaimKind:
    return ClaimKind.ACCEPTED if claim.is_accepted else ClaimKind.TENTATIVE


def _get_scores(claim: IdentityClaim) -> dict[str, object]:
    return {
        "probability": claim.probability and round(claim.probability, 3),
        "similarity": claim.similarity and round(claim.similarity, 4),
        "photo_id": claim.photo_id,
    }
