"""Identity evidence, converted from the names in the sightings and the decisions' undo records."""

import re
import time
from itertools import batched
from typing import Any

from alembic import op
from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Connection,
    DateTime,
    Double,
    ForeignKey,
    Integer,
    String,
    bindparam,
    column,
    false,
    select,
    table,
    text,
)

revision = "0011"
down_revision = "0010"

_EARLIER_EVENT_TYPES = {
    *("cow_seen", "unknown_cow", "zone_entered", "zone_left"),
    *("cow_missing", "camera_down", "camera_up"),
}
_PAIRED_READ = (
    "SELECT 1 FROM reads r WHERE r.sighting_id = sightings.id"
    " AND r.state IN ('paired', 'named', 'learned')"
)
_INSERT = (
    "INSERT INTO identity_evidence (sighting_id, source, kind, animal_id, eid, probability,"
    " similarity, photo_id, read_id, decision_id, is_suspended, created_at) "
)
_SOURCE = "CASE basis WHEN 'link' THEN 'cross_camera' ELSE 'appearance' END"
_decisions = table(
    "decisions",
    *map(column, ("id", "kind", "animal_id")),
    column("undo", JSON),
    column("undone", Boolean),
)


def upgrade() -> None:
    connection = op.get_bind()
    _create_tables()
    _add_columns()
    _convert_sightings(connection)
    _convert_decisions(connection)
    _link_reader_photos(connection)
    _update_derived_columns(connection)
    _create_indexes()
    destinations = table("destinations", column("id"), column("events", JSON))
    for key, events in connection.execute(select(destinations)).all():
        if set(events) >= _EARLIER_EVENT_TYPES:
            statement = destinations.update().where(destinations.c.id == key)
            connection.execute(statement.values(events=sorted([*events, "sighting_updated"])))


def _create_tables() -> None:
    op.create_table(
        "identity_evidence",
        Column("id", Integer, primary_key=True),
        Column(
            "sighting_id", Integer, ForeignKey("sightings.id", ondelete="CASCADE"), nullable=False
        ),
        Column("source", String, nullable=False),
        Column("kind", String, nullable=False),
        Column("animal_id", Integer),
        Column("eid", String),
        Column("probability", Double),
        Column("similarity", Double),
        Column("photo_id", Integer),
        Column("read_id", Integer),
        Column("decision_id", Integer),
        Column("is_suspended", Boolean, nullable=False),
        Column("created_at", DateTime, nullable=False),
        Column("revoked_at", DateTime),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_identity_evidence_sighting_id", "identity_evidence", ["sighting_id"])
    op.create_table(
        "resolution_queue", Column("sighting_id", Integer, primary_key=True, autoincrement=False)
    )
    op.create_table(
        "animal_merges",
        Column("animal_id", Integer, primary_key=True, autoincrement=False),
        Column("into_id", Integer, nullable=False),
    )
    op.create_table(
        "former_eids",
        Column("eid", String, primary_key=True),
        Column("animal_id", Integer, primary_key=True, autoincrement=False),
        Column("worn_until", DateTime, nullable=False),
        Column("is_reusable", Boolean, nullable=False),
    )
    op.create_table(
        "deleted_sightings",
        Column("id", Integer, primary_key=True),
        Column("sighting_id", Integer, nullable=False),
        Column("stream_id", Integer, nullable=False),
        Column("replaced_by", Integer),
        Column("updated_micros", BigInteger, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "imports",
        Column("id", Integer, primary_key=True),
        Column("kind", String, nullable=False),
        Column("name", String),
        Column("stream_id", Integer, ForeignKey("streams.id")),
        Column("started_at", DateTime),
        Column("ended_at", DateTime),
        Column("row_count", Integer, nullable=False),
        Column("fingerprint", String),
        Column("time_source", String),
        Column("details", JSON, nullable=False),
        Column("created_at", DateTime, nullable=False),
        sqlite_autoincrement=True,
    )


def _add_columns() -> None:
    for new_column in (
        Column("probability", Double),
        Column("contested_id", Integer),
        Column("needs_photos", Boolean, nullable=False, server_default=false()),
        Column("updated_micros", BigInteger, nullable=False, server_default="0"),
        Column("external_id", String),
        Column("label", String),
        Column("request_digest", String),
    ):
        op.add_column("sightings", new_column)
    op.execute("ALTER TABLE gallery_revision DROP COLUMN moves")
    op.add_column("reads", Column("import_id", Integer))
    for photo_table in ("photos", "removed_photos"):
        op.add_column(photo_table, Column("evidence_id", Integer))
        op.add_column(
            photo_table, Column("is_automatic", Boolean, nullable=False, server_default=false())
        )
    with op.batch_alter_table("removed_photos") as batch:
        batch.alter_column("animal_id", existing_type=Integer, nullable=True)


def _convert_sightings(connection: Connection) -> None:
    """Add evidence for every paired read, and for the name of every undecided sighting."""
    connection.execute(
        text(
            f"{_INSERT} SELECT sighting_id, 'rfid', 'accepted', NULL, eid, NULL, NULL, NULL, id,"
            " NULL, false, read_at FROM reads"
            " WHERE sighting_id IS NOT NULL AND state IN ('paired', 'named', 'learned')"
        )
    )
    connection.execute(
        text(
            f"{_INSERT} SELECT id, {_SOURCE},"
            " CASE WHEN animal_id IS NULL THEN 'tentative' ELSE 'accepted' END,"
            " coalesce(animal_id, likely_id), NULL,"
            " CASE WHEN animal_id IS NULL THEN likely_probability END,"
            " similarity, photo_id, NULL, NULL, false, ended_at FROM sightings"
            " WHERE decision_id IS NULL AND coalesce(animal_id, likely_id) IS NOT NULL"
            " AND (basis IS NULL OR basis != 'read'"
            f" OR (animal_id IS NOT NULL AND NOT EXISTS ({_PAIRED_READ})))"
        )
    )
    # An unsure read's guess did not record its read. Pairing the open reads again restores it.
    connection.execute(
        text(
            "UPDATE reads SET state = 'new' WHERE state = 'open' AND stream_id IN"
            " (SELECT stream_id FROM sightings WHERE basis = 'read' AND animal_id IS NULL)"
        )
    )


def _convert_decisions(connection: Connection) -> None:
    """Unwind the standing decisions, newest first, to recover the evidence beneath each."""
    standing = select(_decisions).where(~_decisions.c.undone).order_by(_decisions.c.id.desc())
    for decision in connection.execute(standing).all():
        undo = dict(decision.undo)
        if decision.kind == "merge":
            _convert_merge(
                connection, undo["animal"]["id"], decision.animal_id, undo.pop("sightings", [])
            )
        elif decision.kind == "move":
            undo.pop("matched", None)
            for sighting_id, similarity in undo.pop("unnamed", []):
                claim = {"id": sighting_id, "animal": undo["from"], "similarity": similarity}
                _execute(
                    connection,
                    f"{_INSERT} SELECT id, 'appearance', 'accepted', :animal, NULL, NULL,"
                    " :similarity, :photo, NULL, NULL, true, ended_at"
                    " FROM sightings WHERE id = :id",
                    photo=undo["moved"],
                    **claim,
                )
        elif decision.kind in ("name", "dismiss"):
            _convert_answer(connection, decision, undo.pop("sightings", []))
            for photo_id in undo.pop("removed", []):  # a reader's photos, which it outranked
                _execute(
                    connection,
                    "UPDATE removed_photos SET animal_id = NULL WHERE id = :id",
                    id=photo_id,
                )
        connection.execute(
            _decisions.update().where(_decisions.c.id == decision.id).values(undo=undo)
        )


def _convert_merge(
    connection: Connection, merged_id: int, kept_id: int, sighting_ids: list[int]
) -> None:
    animals = {"merged": merged_id, "kept": kept_id}
    _execute(connection, "INSERT INTO animal_merges VALUES (:merged, :kept)", **animals)
    statement = text(
        "UPDATE identity_evidence SET animal_id = :merged"
        " WHERE animal_id = :kept AND source != 'manual' AND sighting_id IN :ids"
    ).bindparams(bindparam("ids", expanding=True))
    for batch in batched(sighting_ids, 5000, strict=False):
        connection.execute(statement, {"ids": batch, **animals})


def _convert_answer(
    connection: Connection, decision: Any, previous_states: list[list[Any]]
) -> None:
    photo_ids = decision.undo.get("photos", [])
    link_photos = {
        photo_table: text(
            f"UPDATE {photo_table} SET evidence_id = (SELECT max(id) FROM identity_evidence)"
            " WHERE id IN :ids AND origin = :origin"
            " AND animal_id IN (SELECT animal_id FROM sightings WHERE id = :sighting)"
        ).bindparams(bindparam("ids", expanding=True))
        for photo_table in ("photos", "removed_photos")
    }
    for sighting_id, animal_id, similarity, earlier_decision_id in previous_states:
        if animal_id and not earlier_decision_id:
            _execute(
                connection,
                f"{_INSERT} SELECT id, {_SOURCE}, 'accepted', :animal, NULL, NULL, :similarity,"
                " photo_id, NULL, NULL, false, ended_at FROM sightings WHERE id = :id"
                # A read's name has its own evidence, unless the read has been deleted.
                " AND (basis IS NULL OR basis != 'read')",
                id=sighting_id,
                animal=animal_id,
                similarity=similarity,
            )
        is_stored = _execute(
            connection,
            f"{_INSERT} SELECT id, 'manual', :kind, :animal, NULL, :probability, NULL, NULL, NULL,"
            " :decision, false, ended_at FROM sightings WHERE id = :id",
            id=sighting_id,
            kind="accepted" if decision.kind == "name" else "dismissed",
            animal=decision.animal_id,
            probability=1.0 if decision.kind == "name" else None,
            decision=decision.id,
        )
        for statement in link_photos.values() if is_stored and photo_ids else ():
            origin = f"sighting {sighting_id}"
            connection.execute(
                statement, {"ids": photo_ids, "origin": origin, "sighting": sighting_id}
            )


def _link_reader_photos(connection: Connection) -> None:
    """Link each reader's photo to its read's evidence, unless a person has moved the photo."""
    moves = select(_decisions.c.undo).where(_decisions.c.kind == "move", ~_decisions.c.undone)
    moved_ids = {undo["moved"] for undo in connection.scalars(moves)}
    for photo_table in ("photos", "removed_photos"):
        query = text(f"SELECT id, origin FROM {photo_table} WHERE origin LIKE 'tag reader of %'")
        for photo_id, origin in connection.execute(query).all():
            match = re.fullmatch(r"tag reader of stream \d+, sighting (\d+)", origin)
            if match and photo_id not in moved_ids:
                _execute(
                    connection,
                    f"UPDATE {photo_table} SET is_automatic = true, evidence_id = (SELECT max(id)"
                    " FROM identity_evidence WHERE sighting_id = :sighting AND source = 'rfid')"
                    " WHERE id = :id",
                    id=photo_id,
                    sighting=int(match[1]),
                )


def _update_derived_columns(connection: Connection) -> None:
    # A tag that was replaced after it had named her: her history stays hers.
    connection.execute(
        text(
            "INSERT INTO former_eids SELECT r.eid, s.animal_id, max(s.ended_at), false"
            " FROM reads r JOIN sightings s ON s.id = r.sighting_id"
            " WHERE r.state IN ('named', 'learned') AND s.basis = 'read' AND s.decision_id IS NULL"
            " AND s.animal_id IS NOT NULL"
            " AND NOT EXISTS (SELECT 1 FROM animals a WHERE a.eid = r.eid)"
            " GROUP BY r.eid, s.animal_id"
        )
    )
    # Reads that had yet to take effect, or whose eid has since changed hands.
    connection.execute(
        text(
            "INSERT INTO resolution_queue SELECT DISTINCT s.id"
            " FROM reads r JOIN sightings s ON s.id = r.sighting_id"
            " LEFT JOIN animals a ON a.eid = r.eid"
            " WHERE (r.state = 'paired') = (a.id IS NOT NULL) OR a.id != coalesce(s.animal_id, 0)"
        )
    )
    connection.execute(
        text(
            "UPDATE sightings SET needs_photos = true"
            " WHERE id IN (SELECT sighting_id FROM reads WHERE state = 'named')"
        )
    )
    connection.execute(text("UPDATE reads SET state = 'named' WHERE state = 'learned'"))
    op.drop_index("ix_sightings_photo_id", "sightings")
    op.execute("ALTER TABLE sightings DROP COLUMN photo_id")
    newest_id = connection.scalar(text("SELECT max(id) FROM sightings")) or 0
    unguessed = "CASE WHEN animal_id IS NULL AND decision_id IS NULL THEN {} END"
    connection.execute(
        text(
            f"UPDATE sightings SET updated_micros = id + {time.time_ns() // 1000 - newest_id},"
            " probability = CASE WHEN decision_id IS NOT NULL AND animal_id IS NOT NULL THEN 1 END,"
            f" likely_id = {unguessed.format('likely_id')},"
            f" likely_probability = {unguessed.format('likely_probability')},"
            " basis = CASE"
            " WHEN decision_id IS NOT NULL THEN CASE WHEN animal_id IS NOT NULL THEN 'manual' END"
            " WHEN coalesce(animal_id, likely_id) IS NULL THEN NULL"
            f" WHEN basis = 'read' AND (animal_id IS NULL OR EXISTS ({_PAIRED_READ})) THEN 'rfid'"
            f" ELSE {_SOURCE} END"
        )
    )


def _create_indexes() -> None:
    for table_name, *columns in (
        *(
            ("identity_evidence", name)
            for name in ("animal_id", "eid", "photo_id", "read_id", "decision_id")
        ),
        ("sightings", "contested_id", "ended_at"),
        ("sightings", "needs_photos"),
        ("sightings", "updated_micros"),
        ("sightings", "external_id"),
        ("sightings", "request_digest"),
        ("deleted_sightings", "sighting_id"),
        ("deleted_sightings", "updated_micros"),
        ("reads", "import_id"),
        ("photos", "evidence_id"),
        ("removed_photos", "evidence_id"),
        ("imports", "stream_id", "started_at"),
    ):
        op.create_index(f"ix_{table_name}_{'_'.join(columns)}", table_name, columns)


def _execute(connection: Connection, statement: str, **parameters: object) -> int:
    """Run `statement`, and return the number of rows that it changed."""
    return connection.execute(text(statement), parameters).rowcount
