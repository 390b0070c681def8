"""Random histories against a model that derives every name and photo from the standing inputs."""

import random
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from itertools import count

import pytest
from sqlalchemy import select

from herdsight_gallery.activity.sighting_reports import SightingReport
from herdsight_gallery.activity.sightings import SightingFilter
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.db.tables import EvidenceRow, PhotoRow
from herdsight_gallery.errors import ConflictError
from herdsight_gallery.herd.animal_lookup import AnimalSelector
from tests.support.sightings import (
    add_paired_read,
    enroll_requested_photos,
    format_eid,
    get_time_at,
    save_sighting,
)

pytestmark = pytest.mark.slow

SEEDS, STEP_COUNT = (0, 1, 2, 5), 70
EIDS = [format_eid(number) for number in range(3)]


@dataclass
class Model:
    """The standing inputs, with no record of the order in which they came."""

    animals: dict = field(default_factory=dict)  # each one's eid
    merges: dict = field(default_factory=dict)
    slots: dict = field(default_factory=dict)  # each sighting's minute; equal ones overlap
    votes: dict = field(default_factory=dict)  # (animal, similarity, photo), by sighting
    reads: dict = field(default_factory=dict)  # (eid, import id), by sighting
    answers: dict = field(default_factory=dict)  # (sighting, animal, excluded), by decision
    uploads: dict = field(default_factory=dict)  # each uploaded photo's animal

    def follow_merges(self, animal):
        while animal in self.merges:
            animal = self.merges[animal]
        return animal if animal in self.animals else None

    def propose_name(self, sighting):
        """Return `(animal, strength)`, where a confirmed name has the strength 2."""
        name, is_decided, excluded = None, False, set()
        for _, (answered, animal, other) in sorted(self.answers.items()):
            current = self.follow_merges(animal)
            if answered == sighting and (current or animal is None):
                name, is_decided = current, True
            if other == sighting and current:
                excluded.add(current)
                is_decided = is_decided and name != current
        if is_decided:
            return name, 2
        holders = {eid: animal for animal, eid in self.animals.items() if eid}
        if (holder := holders.get(self.reads.get(sighting, [None])[0])) and holder not in excluded:
            return holder, 2
        animal, similarity, photo = self.votes.get(sighting, (None, 0, None))
        animal = self.follow_merges(animal)
        is_supported = animal == self.follow_merges(self.uploads.get(photo))
        return (animal, similarity) if is_supported and animal not in excluded else (None, 0)

    def derive_names(self):
        proposals = {sighting: self.propose_name(sighting) for sighting in self.slots}
        return {
            sighting: None
            if strength < 2
            and any(
                other != sighting
                and self.slots[other] == self.slots[sighting]
                and other_animal == animal
                and other_strength >= strength
                for other, (other_animal, other_strength) in proposals.items()
            )
            else animal
            for sighting, (animal, strength) in proposals.items()
        }


class History:
    """Applies each random step to both the registry and the model."""

    def __init__(self, registry, new_photo, seed):
        self.registry, self.decisions, self.new_photo = registry, registry.decisions, new_photo
        self.model, self.rng, self.numbers = Model(), random.Random(seed), count()
        self.stream = registry.streams.save_camera(Camera("lane"))
        self.undo_steps, self.completed = {}, Counter()

    def run_step(self):
        steps = [
            *[self.add_sighting, self.add_read, self.answer, self.undo] * 3,
            *[self.add_animal, self.move_eid, self.ingest] * 2,
            *(
                self.dismiss,
                self.merge,
                self.move_photo,
                self.delete_animal,
                self.delete_reads,
                self.delete_footage,
            ),
        ]
        step = self.rng.choice(steps) if len(self.model.animals) > 1 else self.add_animal
        with suppress(ConflictError, IndexError):  # refused, or there is nothing to apply it to
            step()
            self.completed[step.__name__] += 1
        self.select_photos()

    def choose(self, items):
        return self.rng.choice(sorted(items))

    def create_crop(self, sighting):
        return replace(
            self.new_photo(0, read=f"crop {sighting}".encode),
            sighting_id=sighting,
            origin=str(sighting),
        )

    def select_photos(self):
        enroll_requested_photos(self.registry, self.create_crop)

    def add_animal(self):
        tag = f"cow {next(self.numbers)}"
        enrollment = self.registry.photos.enroll_photos(tag, [self.new_photo(0, read=tag.encode)])
        self.model.animals[enrollment.animal.id] = None
        self.model.uploads[enrollment.photo_ids[0]] = enrollment.animal.id

    def sample_vote(self):
        photo = self.choose(
            key for key, owner in self.model.uploads.items() if self.model.follow_merges(owner)
        )
        return (
            self.model.follow_merges(self.model.uploads[photo]),
            round(self.rng.random(), 3),
            photo,
        )

    def add_sighting(self):
        slot, (animal, similarity, photo) = self.rng.randrange(5), self.sample_vote()
        start = get_time_at(60 * slot)
        sighting = save_sighting(
            self.registry,
            self.stream,
            start,
            start + timedelta(seconds=20),
            animal,
            similarity=similarity,
            photo_id=photo,
        )
        self.model.slots[sighting.id], self.model.votes[sighting.id] = (
            slot,
            (animal, similarity, photo),
        )

    def ingest(self):
        """Add a file that ends just before an unanswered sighting, whose evidence it takes over."""
        model = self.model
        answered = {key for answer in model.answers.values() for key in (answer[0], answer[2])}
        later = self.choose(
            key
            for key, slot in model.slots.items()
            if key not in answered and [*model.slots.values()].count(slot) == 1
        )
        (sighting,) = self.registry.sightings.get_sightings([later])
        span = sighting.start - timedelta(seconds=1), sighting.start - timedelta(seconds=0.25)
        report = SightingReport(span[0].timestamp(), span[1].timestamp(), finished=True)
        self.registry.sighting_reports.add_recording(self.stream, span, [report], 1, lambda *_: 1)
        joined = max(
            item.id for item in self.registry.sightings.iterate_sightings(SightingFilter())
        )
        for table in (model.slots, model.votes, model.reads):
            if later in table:
                table[joined] = table.pop(later)

    def add_read(self):
        model, eid = self.model, self.choose(EIDS)
        used_slots = {model.slots[key] for key, read in model.reads.items() if read[0] == eid}
        sighting = self.choose(
            key
            for key, slot in model.slots.items()
            if key not in model.reads and slot not in used_slots
        )
        model.reads[sighting] = eid, add_paired_read(self.registry, sighting, eid)

    def delete_reads(self):
        self.registry.imports.delete_import(self.model.reads.pop(self.choose(self.model.reads))[1])

    def delete_footage(self):
        slot = self.choose(self.model.slots.values())
        for sighting in [key for key, value in self.model.slots.items() if value == slot]:
            del self.model.slots[sighting]
            if read := self.model.reads.pop(sighting, None):
                self.registry.imports.delete_import(read[1])
        self.registry.imports.delete_footage(
            self.stream, (get_time_at(60 * slot - 25), get_time_at(60 * slot + 25))
        )

    def answer(self):
        sighting, animal = self.choose(self.model.slots), self.choose(self.model.animals)
        excluded = {self.choose(self.model.slots)} - {sighting}
        decision = self.decisions.name_sightings(
            [sighting], AnimalSelector(id=animal), [self.create_crop(sighting)], excluded
        )
        self.record_answer(decision, sighting, animal, min(excluded, default=None))

    def dismiss(self):
        sighting = self.choose(self.model.slots)
        self.record_answer(self.decisions.dismiss_sightings([sighting]), sighting, None, None)

    def record_answer(self, decision, *answer):
        self.model.answers[decision.id] = answer
        self.undo_steps[decision.id] = lambda: self.model.answers.pop(decision.id)

    def move_eid(self):
        eid, target = self.choose(EIDS), self.choose(self.model.animals)
        holders = [animal for animal, value in self.model.animals.items() if value == eid]
        for animal, value in [*((animal, None) for animal in (*holders, target)), (target, eid)]:
            self.registry.animals.update_animal(animal, {"eid": value})
            self.model.animals[animal] = value

    def move_photo(self):
        model, (owner, _, photo) = self.model, self.sample_vote()
        target, previous = self.choose(model.animals.keys() - {owner}), model.uploads[photo]
        decision = self.decisions.move_photo(photo, AnimalSelector(id=target))
        model.uploads[photo] = target
        self.undo_steps[decision.id] = lambda: model.uploads.update({photo: previous})

    def merge(self):
        model = self.model
        merged, kept = self.rng.sample(sorted(model.animals), 2)
        decision = self.decisions.merge_animals(merged, kept)
        eid, model.merges[merged] = model.animals.pop(merged), kept
        model.animals[kept] = model.animals[kept] or eid
        # Photos that arrive later are the kept animal's own, and so stay with it.

        def unmerge():
            del model.merges[merged]
            model.animals[merged] = eid
            if model.animals[kept] == eid:
                model.animals[kept] = None

        self.undo_steps[decision.id] = unmerge

    def delete_animal(self):
        animal = self.choose(self.model.animals)
        self.registry.photos.delete_animal(animal)
        del self.model.animals[animal]

    def undo(self):
        decision_id = self.choose(self.undo_steps)
        self.decisions.undo_decision(decision_id)
        self.undo_steps.pop(decision_id)()

    def check(self):
        model, registry, names = self.model, self.registry, self.model.derive_names()
        sightings = list(registry.sightings.iterate_sightings(SightingFilter()))
        assert registry.animals.get_eids() == model.animals
        assert {
            sighting.id: sighting.animal and sighting.animal.id for sighting in sightings
        } == names
        photos = registry.photos.list_photos()
        uploads = {photo: model.follow_merges(owner) for photo, owner in model.uploads.items()}
        assert {photo.id: photo.animal_id for photo in photos if photo.origin == "photo"} == {
            photo: owner for photo, owner in uploads.items() if owner
        }
        confirmed = {
            sighting: name
            for sighting, name in names.items()
            if name and model.propose_name(sighting)[1] == 2
        }
        query = select(EvidenceRow.sighting_id, PhotoRow.animal_id).join(
            PhotoRow, PhotoRow.evidence_id == EvidenceRow.id
        )
        derived = registry.database.fetch_rows(query)
        assert len(derived) == sum(photo.origin != "photo" for photo in photos)
        assert set(map(tuple, derived)) == set(confirmed.items())


@pytest.mark.parametrize("seed", SEEDS)
def test_names_and_photos_depend_only_on_the_inputs_that_stand(registry, new_photo, seed):
    history = History(registry, new_photo, seed)
    for _ in range(STEP_COUNT):
        history.run_step()
        history.check()
    assert len(history.completed) >= 9
    assert registry.photo_store.find_untracked_files() == set()
