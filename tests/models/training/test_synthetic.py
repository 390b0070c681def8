import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from herdsight_models.training.embedder.synthetic.batch_augmentation import augment_batch
from herdsight_models.training.embedder.synthetic.replay import (
    ImageBatch,
    ReplayBuffer,
    SyntheticBatch,
)
from herdsight_models.training.losses.local_matching import compute_matching_loss


def build_batch(index):
    def build_images(count):
        return ImageBatch(
            *(torch.full((count, *shape), index) for shape in ((3, 8, 8), (8, 8), ()))
        )

    return SyntheticBatch(build_images(4), build_images(1), torch.full((1, 5), index))


@given(st.lists(st.integers(0, 2), min_size=1, max_size=20), st.integers(0, 3))
def test_a_replay_adds_other_batches_of_the_same_view_each_once(views, count):
    replay = ReplayBuffer(count)
    for index, view in enumerate(views):
        matched, posed, coats = replay.extend_batch(build_batch(index), view)
        cows = coats[:, 0].tolist()
        assert cows[0] == index
        assert len(set(cows)) == len(cows) == 1 + count * (views[:index].count(view) >= count)
        assert {views[cow] for cow in cows} == {view}
        assert matched.overhead[::4].tolist() == posed.overhead.tolist() == cows


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_an_augmented_image_and_its_trunk_move_together(seed):
    torch.manual_seed(seed)
    trunks = torch.zeros(8, 48, 48)
    trunks[:, 12:36, 18:30] = 1
    images, moved, _ = augment_batch(
        ImageBatch(3 * trunks[:, None].repeat(1, 3, 1, 1) - 2, trunks, None)
    )
    bright = images[:, 0] > images[:, 0].amax(dim=(1, 2), keepdim=True) / 2 - 1
    assert (bright != (moved > 0.5)).sum() < (bright != (trunks > 0.5)).sum() / 2


def test_the_matching_loss_is_low_only_where_each_cows_crops_match():
    torch.manual_seed(0)
    coats = functional.normalize(torch.randn(3, 9, 16), dim=2)
    coats = torch.cat([coats, torch.full((3, 9, 1), 1 / 9)], dim=2)
    cows = torch.tensor([0, 1, 2, 0]).repeat_interleave(4)  # a small herd repeats a cow
    for crops_per_animal in (None, 4):
        assert compute_matching_loss(coats[cows], cows, crops_per_animal) < 0.01
        assert compute_matching_loss(coats[cows], cows[torch.randperm(16)], crops_per_animal) > 1
