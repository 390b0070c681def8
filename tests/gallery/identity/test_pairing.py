"""Reads against visits, on made-up coats."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from herdsight_gallery.identity.agglomeration import find_cooccurring_pairs
from herdsight_gallery.identity.sources.read_pairing import pair_reads
from herdsight_gallery.identity.timeline import Timeline
from herdsight_gallery.reid.embedding import normalize_rows

COWS = 30


class SimulatedParlor:
    def __init__(self, seed=0, milkings=5, even_pace=False):
        self.rng = rng = np.random.default_rng(seed)
        self.cows = np.concatenate([rng.permutation(COWS) for _ in range(milkings)])
        pauses = (
            np.full(len(self.cows), 20) if even_pace else 7 + rng.exponential(12, len(self.cows))
        )
        self.starts = pauses.cumsum() + 43_200.0 * (np.arange(len(self.cows)) // COWS)
        self.appearances = normalize_rows(
            rng.normal(size=(COWS, 64))[self.cows] + rng.normal(size=(len(pauses), 64))
        )

    def compute_pairs(self, offsets, missed=0.0, swapped=0.0):
        """Each as whether it is sure, and whether it is right."""
        read = self.cows.copy()
        for row in np.flatnonzero(self.rng.random(len(read) - 1) < swapped):
            read[[row, row + 1]] = read[[row + 1, row]]
        retained = self.rng.random(len(read)) >= missed
        times, read = (self.starts + 2 + offsets)[retained], read[retained]
        visits, known = Timeline(self.starts, self.starts + 6), np.zeros((COWS, 64), np.float32)
        self.found = pair_reads(times, read, visits, self.appearances, known)
        return [
            (item.is_confident, read[item.read] == self.cows[item.sighting]) for item in self.found
        ]


@settings(max_examples=15)
@given(st.integers(-800, 800), st.integers(-15, 15), st.booleans(), st.integers(0, 100))
def test_any_offset_and_drift_is_found_despite_missed_and_swapped_reads(offset, drift, even, seed):
    parlor = SimulatedParlor(seed, even_pace=even)
    offsets = offset + drift * parlor.starts / 86_400
    pairs = parlor.compute_pairs(offsets, missed=0.1, swapped=0.03)
    assert pairs.count((True, True)) > 0.75 * len(parlor.cows)
    assert (True, False) not in pairs
    errors = [item.offset - offsets[item.sighting] for item in parlor.found]
    assert np.median(np.abs(errors)) < 4


@pytest.mark.parametrize("mean_interval", [20, 120])
def test_reads_without_seconds_are_paired_by_order_and_coat(mean_interval):
    generator = np.random.default_rng(0)
    animals = np.concatenate([generator.permutation(40) for _ in range(6)])
    starts = (7 + generator.exponential(mean_interval - 7, 240)).cumsum()
    starts += 43_200 * (np.arange(240) // 40)
    embeddings = generator.normal(size=(40, 64))[animals] + generator.normal(size=(240, 64))
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    times, sightings = (starts + 200) // 60 * 60, Timeline(starts, starts + 6)
    pairs = pair_reads(times, animals, sightings, embeddings, np.zeros((40, 64), np.float32))
    confident = [pair for pair in pairs if pair.is_confident]
    assert len(confident) > 220
    assert all(pair.read == pair.sighting for pair in confident)


def test_a_clock_that_is_set_between_two_milkings_is_followed():
    parlor = SimulatedParlor()
    assert parlor.compute_pairs(200 * (parlor.starts > 80_000)).count((True, True)) > 145


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("even_pace", [False, True])
def test_the_reads_of_another_lane_pair_with_nothing(even_pace, seed):
    parlor = SimulatedParlor(seed, even_pace=even_pace)
    parlor.appearances = SimulatedParlor(seed + 100).appearances
    assert not any(is_confident for is_confident, _ in parlor.compute_pairs(0))


def test_a_first_pass_is_only_likely_since_nothing_can_bear_it_out():
    assert set(SimulatedParlor(milkings=1).compute_pairs(90)) == {(False, True)}


def test_consecutive_look_alikes_do_not_corroborate_each_other():
    parlor = SimulatedParlor(milkings=1)
    parlor.appearances[1] = parlor.appearances[0]
    assert set(parlor.compute_pairs(90)) == {(False, True)}


def test_simultaneous_sightings_are_paired_by_appearance():
    parlor = SimulatedParlor()
    parlor.starts[71] = parlor.starts[70]
    pairs = parlor.compute_pairs(30)
    assert pairs[70] == pairs[71] == (True, True)


@given(st.lists(st.tuples(st.integers(1, 3), st.integers(0, 30), st.integers(0, 9)), min_size=1))
def test_sightings_cooccur_when_they_overlap_on_one_stream(visits):
    streams, starts, lengths = np.array(visits).T
    ends = starts + lengths
    expected = {
        (a, b)
        for a in range(len(visits))
        for b in range(a + 1, len(visits))
        if streams[a] == streams[b] and starts[a] <= ends[b] and starts[b] <= ends[a]
    }
    assert {
        tuple(sorted(two)) for two in find_cooccurring_pairs(streams, starts, ends).tolist()
    } == expected


def test_a_cow_who_is_read_again_and_again_in_a_milking_robot_is_paired():
    parlor = SimulatedParlor()
    starts = 40 * parlor.starts
    times, cows = (starts[:, None] + [20, 60, 100, 140]).ravel(), parlor.cows.repeat(4)
    known = np.zeros((COWS, 64), np.float32)
    result = pair_reads(times + 45, cows, Timeline(starts, starts + 160), parlor.appearances, known)
    is_confident = {(item.sighting, cows[item.read]) for item in result if item.is_confident}
    assert is_confident <= set(enumerate(parlor.cows))
    assert len(is_confident) > 0.95 * len(starts)
