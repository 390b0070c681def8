import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from herdsight_models.detection.loading import create_detector
from herdsight_models.runtime.runtime import Runtime
from herdsight_models.synthetic.barn_layers import render_floor, render_steelwork
from herdsight_models.synthetic.sprites import LYING, render_sprite
from herdsight_models.training.detector import scene_batches
from herdsight_models.training.embedder.synthetic.barn_crops import draw_barn_crops
from herdsight_models.training.scenes.banks import (
    BEARING_BINS,
    ELEVATION_BINS,
    LabeledImage,
    SceneBanks,
    SpriteBank,
)
from herdsight_models.training.scenes.hides import draw_hides, paint_sprites
from herdsight_models.training.scenes.layers import Placement, place_layers


@pytest.fixture(scope="module")
def banks():
    """One sprite stands in for every viewpoint."""
    sprite, count = render_sprite(0, 90, 20), BEARING_BINS * ELEVATION_BINS
    pixels = torch.from_numpy(sprite.pixels).expand(count, -1, -1, -1)
    sprites = SpriteBank(pixels, torch.full((count,), sprite.aspect), torch.zeros(count))
    floor, steelwork = (
        torch.tensor(render(0))[None] for render in (render_floor, render_steelwork)
    )
    return SceneBanks(sprites, 1, range(count), range(count), steelwork, floor, steelwork)


@given(st.floats(-3, 3), st.floats(0.5, 1), st.floats(-0.3, 0.3))
def test_a_layer_is_scaled_rotated_and_then_moved(angle, scale, shift):
    layer = torch.zeros(1, 1, 32, 32)
    layer[..., 14:18, 22:26] = 1  # centered on x = 0.5, y = 0
    placement = Placement(*map(torch.tensor, ([[scale, scale]], [angle], [[shift, 0.0]])))
    placed = place_layers(layer, placement, 64)[0, 0].numpy()
    y, x = (np.average(axis, weights=placed) / 32 - 63 / 64 for axis in np.indices(placed.shape))
    expected = (shift + scale / 2 * np.cos(angle), scale / 2 * np.sin(angle))
    assert (x, y) == pytest.approx(expected, abs=0.03)


@settings(max_examples=5)
@given(st.integers(0, 1000))
def test_a_photos_label_encloses_its_object_after_augmentation(banks, seed):
    image = np.zeros((120, 200, 3), np.uint8)
    image[30:70, 110:170] = 255
    photo = LabeledImage(image, np.array([[0.55, 0.25, 0.85, 70 / 120, LYING]], np.float32))
    torch.manual_seed(seed)
    layers, labels = scene_batches.SceneBatches(banks, [photo], [1.0])._place_photos(12, 128)
    is_labeled = scene_batches.get_areas(labels[:, 0]) > 0.05
    actual = scene_batches._get_mask_boxes(layers[:, 0] > 0.5)
    assert is_labeled.any()
    assert (actual - labels[:, 0, :4])[is_labeled].abs().median() < 0.04


def test_a_batch_has_its_labels_sorted_by_area_within_the_image(banks):
    photo = LabeledImage(np.zeros((40, 60, 3), np.uint8), np.empty((0, 5), np.float32))
    torch.manual_seed(0)
    images, labels = scene_batches.SceneBatches(banks, [photo], [1.0]).draw_batch(8, 96)
    areas = scene_batches.get_areas(labels)
    assert images.shape == (8, 3, 96, 96)
    assert 0 <= images.min() < images.max() <= 1
    assert labels[..., :4].abs().max() <= 1
    assert areas[:, 0].max() > 0
    assert (areas.diff(dim=1) <= 0).all()


def test_a_hide_shows_the_same_markings_each_time_that_it_is_painted(banks):
    torch.manual_seed(0)
    hides, sprites = draw_hides(8), banks.sprites.pixels[:8]
    is_body = sprites[0, 5] == 255
    first, second = (paint_sprites(sprites, hides)[:, 1, is_body] for _ in range(2))
    correlations = np.corrcoef(first, second)[:8, 8:]
    assert (correlations.argmax(axis=1) == np.arange(8)).mean() > 0.8


def test_barn_crops_show_their_cow_and_give_one_coat_map_for_each(banks):
    torch.manual_seed(0)
    crops = draw_barn_crops(banks, banks.backgrounds, 8, 32)
    assert (crops.images.shape, len(crops.coat_maps)) == ((32, 3, 32, 32), 8)
    assert 0.25 < crops.masks.mean() < 0.85


@pytest.mark.slow
@pytest.mark.parametrize(("logit", "posture"), [(3, "lying"), (-3, "standing"), (0.1, None)])
def test_an_exported_detector_gives_its_posture_output(tmp_path, logit, posture):
    from herdsight_models.training.detector.scene_recipe import export_with_posture
    from herdsight_models.training.detector.scene_training import build_yolov5s

    network = build_yolov5s().requires_grad_(False)
    for branch in network.model[-1].cv3:
        branch[-1].weight.zero_()
        branch[-1].bias.copy_(torch.tensor([2, logit]))
    export_with_posture(network, tmp_path / "detector.onnx")
    detector = create_detector(Runtime().open_session(tmp_path / "detector.onnx"), size=96)
    detections = detector.detect(np.zeros((50, 90, 3), np.uint8))
    assert {(round(found.score, 2), found.posture) for found in detections} == {(0.88, posture)}
    assert (tmp_path / "detector.onnx").stat().st_size < 20e6
