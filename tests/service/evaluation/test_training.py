import json
import subprocess
import sys

import numpy as np
import pytest
import torch

from herdsight.evaluation.embedding import train_embedder
from herdsight.evaluation.model_writing import train_on_generated, train_on_photos
from herdsight.records.datasets import read_dataset
from herdsight_gallery.reid.embedding import Embedding, normalize_rows
from herdsight_gallery.reid.reranking import compute_local_score
from herdsight_models.embedding.embedder import Embedder
from herdsight_models.embedding.embedding_cache import EmbeddingCache
from herdsight_models.errors import ModelError
from herdsight_models.model_directory import ModelDirectory
from herdsight_models.runtime.runtime import Runtime
from herdsight_models.synthetic.herd import write_herd
from herdsight_models.training.embedder.export import load_network
from herdsight_models.training.embedder.recipe import RECIPE_DIRECTORY, load_recipe
from herdsight_models.training.embedder.trainer import Trainer
from herdsight_models.training.losses.local_matching import DISTANCE_PENALTY, compute_local_scores
from tests.support.service import PROGRAM, Service, build_environment, run_command
from tests.support.waiting import find_free_port, wait_until

SMALL = ["backbone=resnet18.a1_in1k", "size=32", "dimensions=16", "batch=8"]
FLAGS = ["--recipe", "multi-view", *(f"--set={change}" for change in SMALL)]


@pytest.fixture(scope="module")
def herd_folder(tmp_path_factory):
    directory = tmp_path_factory.mktemp("herd")
    write_herd(directory, seed=0, animal_count=8, photo_count=4, size=64)
    return directory


@pytest.fixture
def trainer(model_cache, tmp_path):
    def build(recipe, *changes):
        return Trainer(
            load_recipe(recipe, changes), model_cache, EmbeddingCache(tmp_path / "vectors")
        )

    return build


@pytest.mark.parametrize("recipe", sorted(path.stem for path in RECIPE_DIRECTORY.glob("*.toml")))
def test_shipped_recipes_load_and_refuse_unknown_keys(recipe):
    assert load_recipe(recipe, ["seed=3"]).seed == 3
    with pytest.raises(ModelError, match="sede"):
        load_recipe(recipe, ["sede=3"])


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_model_and_serve_loads_it(herd_folder, tmp_path):
    flags = [*FLAGS, "--set=steps=30", "--set=checkpoint_seconds=0"]
    command = [PROGRAM, "train", herd_folder, "--out", tmp_path / "killed", *flags]
    process = subprocess.Popen(command, env=build_environment())
    wait_until((tmp_path / "killed" / "checkpoint.pt").exists)
    process.kill()
    process.wait()
    assert "Resuming from step" in run_command(*command[1:]).stderr
    run_command("train", herd_folder, "--out", tmp_path / "whole", *flags[:-1])
    killed, whole = (ModelDirectory(tmp_path / name) for name in ("killed", "whole"))
    assert killed.compute_fingerprint() == whole.compute_fingerprint()
    losses = np.loadtxt(killed.path / "loss.csv", delimiter=",", skiprows=1)[:, 1]
    assert len(losses) == 30

    photo = next(herd_folder.glob("*/*")).read_bytes()
    with Service(tmp_path / "data", model=whole.path, tune=False) as service:
        service.enroll("one", photo, cropped=True)
        assert service.identify(photo, cropped=True)[0]["similarity"] == pytest.approx(1, abs=1e-3)


def test_the_loss_falls_on_photos_that_every_step_sees(trainer, herd_folder):
    eight = read_dataset(herd_folder).samples[:8]
    losses = trainer("multi-view", *SMALL, "augment=[]", "steps=20", "decay=1").train_on_photos(
        eight, 20
    )
    assert min(losses[-5:]) < 0.5 * losses[0]


@pytest.mark.slow
def test_two_processes_share_a_run_through_torchrun(herd_folder, tmp_path):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--no-python"]
    address = ["--master-addr=127.0.0.1", f"--master-port={find_free_port()}"]
    command = [PROGRAM, "train", herd_folder, "--out", tmp_path, *FLAGS, "--set=epochs=4"]
    variables = (
        build_environment() | {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else None
    )
    subprocess.run([*launcher, *address, *command], env=variables, check=True)
    # 24 photos, four times, at 8 a step in each of two processes.
    assert "6 steps of 8" in ModelDirectory(tmp_path).card_path.read_text()


@pytest.mark.parametrize(
    "changes",
    [
        ["size=48", "freeze=[]", "augment=['swivel','warp','turn','colour','grey','blur','erase']"],
        ["backbone=vit_small_patch14_dinov2.lvd142m", "size=56"],
    ],
)
def test_training_and_serving_give_the_same_vectors(trainer, herd_folder, tmp_path, changes):
    samples = read_dataset(herd_folder).samples
    trained = trainer("wildlife", "steps=3", "batch=8", "photos_per_animal=2", *changes)
    train_on_photos(trained, samples, tmp_path / "model")
    served = Embedder.open(ModelDirectory(tmp_path / "model"), Runtime()).embed_crops(
        s.load_image() for s in samples
    )
    assert (served * trained.embed_samples(samples)).sum(axis=1).min() >= 0.999


def test_training_from_a_model_directory_preserves_frozen_layers(trainer, model_cache, herd_folder):
    before = load_network(model_cache.get_embedder("starter"))[0].backbone
    trained = trainer("adapt", "steps=2", "batch=4", "whitening_views=2")
    train_embedder(trained, read_dataset(herd_folder).samples[:8])
    after = trained.network.backbone
    assert torch.equal(before.conv1.weight, after.conv1.weight)
    assert not torch.equal(*(net.get_parameter("layer3.0.conv1.weight") for net in (before, after)))


def test_the_starter_recipe_trains_on_generated_cattle(trainer, tmp_path):
    small = trainer("starter", *SMALL[1:], "size=64", "replays=1", "steps=4", "barn_cows=8")
    train_on_generated(small, tmp_path / "model")
    assert "generated cattle only" in ModelDirectory(tmp_path / "model").card_path.read_text()
    with pytest.raises(ModelError, match="already holds a model"):
        train_on_generated(small, tmp_path / "model")


@pytest.mark.slow
def test_the_gallery_can_be_trained_on(herd_folder, tmp_path):
    run_command("enroll", herd_folder, "--cropped", "--data", tmp_path / "data")
    indices = ["--data", tmp_path / "data", "--out", tmp_path / "model"]
    run_command("train", "gallery", *indices, *FLAGS, "--set=steps=2")
    assert "24 photos of 6 animals" in ModelDirectory(tmp_path / "model").card_path.read_text()
    assert json.loads((tmp_path / "model" / "recipe.json").read_text())["steps"] == 2


def test_the_starter_matches_its_model_card(model_cache):
    directory = model_cache.get_embedder("starter")
    starter = Embedder.open(directory, Runtime())
    assert (starter.spec.architecture.descriptors, starter.spec.preprocessing.size) == (96, 224)
    assert starter.spec.architecture.backbone.startswith("resnet50")
    assert sum(file.stat().st_size for file in directory.path.iterdir()) <= 41e6


def test_the_local_matcher_scores_as_it_was_trained_to():
    rng = np.random.default_rng(0)
    weights = rng.dirichlet(np.ones(49), 2)[..., None]
    cells = np.concatenate([normalize_rows(rng.normal(size=(2, 49, 16))), weights], axis=2)
    queries, enrolled = (Embedding.from_features(np.ones(4), item[None]) for item in cells)
    served = compute_local_score(queries, 0, enrolled.descriptors, DISTANCE_PENALTY)
    assert served == pytest.approx(
        compute_local_scores(*torch.from_numpy(cells).split(1)).item(), abs=0.01
    )
