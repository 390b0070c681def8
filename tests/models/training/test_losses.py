import math
from itertools import combinations

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytorch_metric_learning import losses, miners, reducers
from torch.func import functional_call

from herdsight_models.errors import ModelError
from herdsight_models.training.losses.catalog import LOSS_NAMES, build_loss
from herdsight_models.training.losses.multi_center_agent import MultiCenterAgentLoss


def sample_batch(seed, classes, dimensions=6, size=8):
    torch.manual_seed(seed)
    return torch.randn(size, dimensions, dtype=torch.double), torch.randint(classes, (size,))


def compute_reference_loss(loss, embeddings, labels):
    centers = [[w / w.norm() for w in class_centers] for class_centers in loss.centers.detach()]
    total = 0
    for embedding, label in zip(embeddings, labels.tolist(), strict=True):
        f, s = embedding / embedding.norm(), []
        for class_centers in centers:
            weights = [math.exp(f @ w / loss.gamma) for w in class_centers]
            agent = sum(
                weight / sum(weights) * w for weight, w in zip(weights, class_centers, strict=True)
            )
            s.append(float(f @ agent))
        total -= math.log(
            math.exp(loss.scale * s[label]) / sum(math.exp(loss.scale * v) for v in s)
        )
        negatives = sorted(s[:label] + s[label + 1 :], reverse=True)[: loss.negatives]
        total += loss.beta * sum(
            max(0, negative - s[label] + loss.margin) for negative in negatives
        )
    count = len(centers[0])
    distances = [
        math.sqrt(2 + 1e-5 - 2 * a @ b)
        for class_centers in centers
        for a, b in combinations(class_centers, 2)
    ]
    spread = sum(distances) / (len(centers) * count * (count - 1)) if count > 1 else 0
    return total / len(labels) + loss.tau * spread


@given(
    seed=st.integers(0, 2**31),
    classes=st.integers(2, 5),
    centers_per_class=st.integers(1, 4),
    negatives=st.integers(1, 6),
    beta=st.sampled_from([0, 0.1, 1]),
    tau=st.sampled_from([0, 0.2]),
)
def test_it_equals_a_plain_loop_over_the_equations(seed, classes, **options):
    embeddings, labels = sample_batch(seed, classes)
    loss = MultiCenterAgentLoss(classes, 6, **options).double()
    assert loss(embeddings, labels).item() == pytest.approx(
        compute_reference_loss(loss, embeddings, labels)
    )


@pytest.mark.parametrize("centers", [1, 3])
def test_its_gradients_pass_gradcheck(centers):
    embeddings, labels = sample_batch(0, 4)
    loss = MultiCenterAgentLoss(4, 6, centers).double()
    assert torch.autograd.gradcheck(
        lambda e, w: functional_call(loss, {"centers": w}, (e, labels)),
        (embeddings.requires_grad_(), loss.centers.detach().requires_grad_()),
    )


def test_without_triplet_and_regularizer_it_is_softtriple():
    embeddings, labels = sample_batch(1, 5)
    actual = MultiCenterAgentLoss(5, 6, 3, beta=0, tau=0).double()
    reference = losses.SoftTripleLoss(5, 6, 3, la=24, gamma=0.1, margin=0).double()
    reference.weight.data = actual.centers.data.flatten(0, 1)
    assert actual(embeddings, labels).item() == pytest.approx(reference(embeddings, labels).item())


def test_centers_that_coincide_still_have_a_gradient():
    loss = MultiCenterAgentLoss(3, 6, 2).double()
    loss.centers.data[:, 1] = loss.centers.data[:, 0]
    loss(*sample_batch(2, 3)).backward()
    assert loss.centers.grad.isfinite().all()


def test_it_works_with_the_librarys_miners_reducers_and_wrappers():
    embeddings, labels = sample_batch(3, 3)
    loss = MultiCenterAgentLoss(3, 6, tau=0).double()
    plain = loss(embeddings, labels).item()
    mined = loss(embeddings, labels, miners.BatchHardMiner()(embeddings, labels)).item()
    assert 0 < mined < plain
    assert losses.MultipleLosses({"a": loss, "b": loss})(
        embeddings, labels
    ).item() == pytest.approx(2 * plain)
    loss.reducer = reducers.SumReducer()
    assert loss(embeddings, labels).item() == pytest.approx(plain * len(labels))


def test_the_arcface_margin_is_given_in_degrees():
    assert build_loss("arcface", {}, 4, 8).margin == pytest.approx(0.1)
    assert build_loss("arcface", {"margin": 28.6}, 4, 8).margin == pytest.approx(0.5, abs=0.001)


@pytest.mark.parametrize("name", LOSS_NAMES)
def test_every_loss_gathers_the_classes(name):
    torch.manual_seed(0)
    points, labels = torch.randn(24, 8, requires_grad=True), torch.arange(24) % 4
    several_centers = name in ("multi-center-agent", "softtriple")
    loss = build_loss(name, {"centers_per_class": 1} if several_centers else {}, 4, 8)
    optimizer = torch.optim.Adam([points, *loss.parameters()], 0.05)
    for _ in range(120):
        optimizer.zero_grad()
        loss(points, labels).backward()
        optimizer.step()
    unit = torch.nn.functional.normalize(points.detach())
    nearest = (unit @ unit.T).fill_diagonal_(-1).argmax(dim=1)
    assert (labels[nearest] == labels).float().mean() > 0.7


def test_a_wrong_name_or_option_is_explained():
    with pytest.raises(ModelError, match="choose from"):
        build_loss("centre", {}, 4, 8)
    with pytest.raises(ModelError, match="do not fit"):
        build_loss("multi-center-agent", {"colour": 1}, 4, 8)
