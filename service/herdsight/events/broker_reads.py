"""Imports the RFID reads that a reader publishes over MQTT."""

from datetime import datetime

from pydantic_core import from_json, to_json

from herdsight.records.herd_import import MAX_MEGABYTES
from herdsight.records.read_import import clean_read_batch, parse_read_batch
from herdsight_gallery.errors import GalleryError
from herdsight_gallery.registry import Registry

_MAX_SINGLE_READ_BYTES = 10_000


def import_read_message(
    registry: Registry, topic: str, payload: bytes, live_time: datetime | None
) -> str | None:
    """Store the API's body or a single read. Return the cause if the message is invalid.

    `live_time` is the time of a single read that has none. It is None for a message that the
    broker held back. A database error propagates, so that the message is not acknowledged.
    """
    try:
        if len(payload) > MAX_MEGABYTES * 10**6:
            raise ValueError(f"it is over {MAX_MEGABYTES} MB")
        content = from_json(payload) if len(payload) < _MAX_SINGLE_READ_BYTES else None
        if isinstance(content, dict) and "reads" not in content:
            if not (time := content.get("time", live_time)):
                raise ValueError("it has no time, and did not arrive when it was published")
            payload = to_json({"reads": [{**content, "time": time}], "zone": content.get("zone")})
        batch, stream_id = parse_read_batch(payload), int(topic.split("/")[-2])
        if not 0 < stream_id < 2**31:
            raise ValueError(f"there is no stream {stream_id}")
        reads = clean_read_batch(batch, registry.preferences.get_preferences().zone)
        registry.reads.add_reads(stream_id, batch.zone, reads)
    except (ValueError, OverflowError, GalleryError) as error:
        return f"a read on {topic[:100]!r} was refused: {str(error)[:300]!r}"
    return None
