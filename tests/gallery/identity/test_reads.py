"""Reads in the registry, on SQLite and PostgreSQL, with made-up visits."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from sqlalchemy import event, update

from herdsight_gallery.activity.sightings import SightingFilter
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.db.tables import ReadState, RfidReadRow, ZoneIntervalRow
from herdsight_gallery.errors import NotFoundError
from herdsight_gallery.identity import backlog, photo_selection
from herdsight_gallery.identity.sources import rfid
from herdsight_gallery.registry import Registry
from tests.support.embeddings import SyntheticHerd
from tests.support.sightings import add_sightings, create_embedding_cache, format_eid, get_time_at

COWS = 12


class Parlour:
    def __init__(self, registry):
        self.registry, self.farm = registry, SyntheticHerd(COWS, days=0)
        self.stream, self.embedding_cache = (
            registry.streams.save_camera(Camera("exit")),
            create_embedding_cache(registry, self.farm),
        )
        rng = np.random.default_rng(0)
        self.cows = np.concatenate([rng.permutation(COWS) for _ in range(4)]).tolist()
        pauses = 8 + rng.exponential(15, len(self.cows))
        self.starts = pauses.cumsum() + 43_200 * (np.arange(len(pauses)) // COWS)
        self.reads = [
            (format_eid(c), get_time_at(t + 92))
            for c, t in zip(self.cows, self.starts, strict=True)
        ]

    def film(self, seconds=5):
        visits = [
            (self.stream, c, t, t + seconds) for c, t in zip(self.cows, self.starts, strict=True)
        ]
        self.ids = add_sightings(self.registry, self.farm, visits)

    def add_herd(self):
        return self.registry.reads.add_animals([format_eid(cow) for cow in range(COWS)])

    def work(self):
        database = self.registry.database
        backlog.process_ended_sightings(database)
        self.embedding_cache.refit_projection()
        while rfid.pair_next_batch(database, self.embedding_cache, {}):
            pass
        for request in photo_selection.iterate_requests(database):
            photo_selection.complete_request(database, request)

    def names(self):
        seen = sorted(
            self.registry.sightings.iterate_sightings(SightingFilter()), key=lambda one: one.id
        )
        return [one.animal and int(one.animal.tag[3:]) for one in seen]


@pytest.fixture
def parlour(registry):
    return Parlour(registry)


def test_pairing_accepts_early_shuffled_and_duplicate_reads(registry, parlour):
    parlour.add_herd()
    doubles = [
        (format_eid(c), get_time_at(t + 95))
        for c, t in zip(parlour.cows[:5], parlour.starts, strict=False)
    ]
    assert registry.reads.add_reads(parlour.stream, None, parlour.reads[::-2] + doubles).added == 29
    parlour.work()
    receipt = registry.reads.add_reads(parlour.stream, None, parlour.reads)
    assert (receipt.added, receipt.already_there, receipt.unknown_eids) == (24, 24, [])
    parlour.work()
    assert not backlog.has_pending_evidence(registry.database)
    parlour.film()
    assert backlog.has_pending_evidence(registry.database)
    parlour.work()
    assert parlour.names() == parlour.cows
    reads = registry.reads.get_page(parlour.stream).items
    assert sum(read.state == "double" for read in reads) == 5
    assert all(abs(read.offset - 90) < 3 for read in reads if read.sighting)


def test_an_unknown_eid_is_listed_and_identifies_its_sightings_once_added(registry, parlour):
    parlour.film()
    assert len(registry.reads.add_reads(parlour.stream, None, parlour.reads).unknown_eids) == COWS
    parlour.work()
    assert set(parlour.names()) == {None}
    first = registry.reads.list_unknown_eids()[0]
    assert {parlour.cows[parlour.ids.index(seen)] for seen in first.sightings} == {0}
    assert (first.eid, first.reads, parlour.add_herd(), parlour.add_herd()) == (
        format_eid(0),
        4,
        COWS,
        0,
    )
    assert (parlour.names(), registry.reads.list_unknown_eids()) == (parlour.cows, [])


def test_a_person_outranks_a_read_and_a_withdrawal_takes_back_the_rest(registry, parlour):
    parlour.film()
    parlour.add_herd()
    registry.decisions.dismiss_sightings(parlour.ids[:1])
    registry.reads.add_reads(parlour.stream, None, parlour.reads)
    parlour.work()
    assert parlour.names() == [None, *parlour.cows[1:]]
    assert registry.imports.delete_reads(parlour.stream).reads == len(parlour.reads)
    assert set(parlour.names()) == {None}


def test_the_reader_of_a_zone_is_paired_with_stays_in_it(registry, parlour):
    parlour.film(seconds=600)  # they all stand about in view, but pass the gate one by one
    parlour.add_herd()
    gate = registry.zones.add_zone(parlour.stream, "Gate", False, [(0, 0), (1, 0), (1, 1)])
    with registry.database.begin_write() as session:
        session.add_all(
            ZoneIntervalRow(
                sighting_id=seen,
                zone_id=gate.id,
                started_at=get_time_at(t),
                ended_at=get_time_at(t + 5),
            )
            for seen, t in zip(parlour.ids, parlour.starts, strict=True)
        )
    with pytest.raises(NotFoundError, match="no zone trough"):
        registry.reads.add_reads(parlour.stream, "trough", parlour.reads)
    registry.reads.add_reads(parlour.stream, "gate", parlour.reads)
    parlour.work()
    assert parlour.names() == parlour.cows


def test_more_reads_at_one_time_than_a_batch_holds_are_all_processed(registry, parlour):
    reads = [(format_eid(number), get_time_at(0)) for number in range(3001)]
    registry.reads.add_reads(parlour.stream, None, reads)
    passes = [
        rfid.pair_next_batch(registry.database, parlour.embedding_cache, {}) for _ in range(3)
    ]
    assert passes == [True, True, False]


def test_a_dismissed_sighting_takes_its_reads_name_once_that_is_undone(registry, parlour):
    parlour.film()
    parlour.add_herd()
    dismissal = registry.decisions.dismiss_sightings(parlour.ids[:1])
    registry.reads.add_reads(parlour.stream, None, parlour.reads)
    parlour.work()
    registry.decisions.undo_decision(dismissal.id)
    assert parlour.names() == parlour.cows


def test_an_upload_is_deleted_without_the_reads_that_another_holds(registry, parlour):
    parlour.film()
    parlour.add_herd()
    first, second = (
        registry.reads.add_reads(parlour.stream, None, reads, "reads.csv").import_id
        for reads in (parlour.reads[:36], parlour.reads[24:])
    )
    parlour.work()
    preview = registry.imports.delete_import(first, apply=False)
    assert (preview.reads, preview.names, parlour.names()) == (24, 24, parlour.cows)
    assert registry.imports.delete_import(first) == replace(preview, applied=True)
    parlour.work()
    assert parlour.names() == [None] * 24 + parlour.cows[24:]
    assert registry.imports.delete_import(second).reads == 24
    assert (set(parlour.names()), registry.imports.get_page().items) == ({None}, [])


def test_the_idle_check_does_not_grow_with_the_reads_of_unknown_eids(tmp_path):
    def count_steps(read_count):
        reads = [(format_eid(number % 50), get_time_at(number)) for number in range(read_count)]
        registry.reads.add_reads(stream, None, reads)
        with registry.database.begin_write() as session:
            session.execute(update(RfidReadRow).values(state=ReadState.PAIRED))
        steps.clear()
        assert not backlog.has_pending_evidence(registry.database)
        return len(steps)

    steps = []
    with closing((registry := Registry(tmp_path)).database):
        stream = registry.streams.save_camera(Camera("exit"))

        @event.listens_for(registry.database.engine, "checkout")
        def install_step_counter(connection, *_):
            connection.set_progress_handler(lambda: steps.append(None), 10)

        assert count_steps(10) + 10 > count_steps(3000)


def test_an_eid_adds_one_animal_in_any_spelling_and_completes_a_matching_tag(registry):
    known, tagged, new = map(format_eid, range(3))
    registry.reads.add_animals([known])
    registry.photos.enroll_photos(tagged, [])
    assert registry.reads.add_animals([known, tagged, new, new, f"{new[:3]} {new[3:]}"]) == 1
    animals = registry.animals.iterate_animals()
    assert [(item.tag, item.eid) for item in animals] == [
        (eid, eid) for eid in (known, tagged, new)
    ]
