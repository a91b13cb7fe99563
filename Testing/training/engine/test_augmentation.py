import pytest
import torch

from CovidScreenLib.training.engine.classifying import OF_THE_PAPER, augment


@pytest.fixture
def spots():
    """A square 16 pixels right of the centre, as image and as mask, in two slices."""
    torch.manual_seed(0)
    batch = torch.zeros(96, 2, 2, 64, 64)
    batch[..., 30:34, 46:50] = 0.5
    return batch


def centres(batch):
    plane, steps = batch[:, 0, 0], torch.arange(64) - 31.5
    return (plane.sum(1) @ steps) / plane.sum((1, 2)), (plane.sum(2) @ steps) / plane.sum((1, 2))


def test_rotation_takes_the_papers_angles(spots):
    x, y = centres(augment(spots, ["rotation"]))
    assert set((-torch.atan2(y, x)).rad2deg().round().tolist()) == {-25, -15, 0, 10, 30}


@pytest.mark.parametrize(("kind", "share"), [("shift", 0.2), ("elastic", 0.02)])
def test_displacements_reach_but_keep_to_their_limit(spots, kind, share):
    _, y = centres(augment(spots, [kind]))
    assert 0.7 * share * 64 < y.abs().max() <= share * 64 + 0.01
    assert 0.3 < (y.abs() < 1e-4).float().mean() < 0.7


def test_gamma_and_noise_change_only_the_image(spots):
    brightened, noisy = augment(spots, ["gamma"]), augment(spots, ["noise"])
    assert brightened[:, 0, 0, 31, 47].unique().tolist() == pytest.approx([0.5**1.7, 0.5, 0.5**0.7])
    assert noisy[:, 0, :, 30:34, 46:50].flatten(1).std(1).max() == pytest.approx(0.01, rel=0.5)
    assert torch.equal(brightened[:, 1], spots[:, 1])
    assert torch.equal(noisy[:, 1], spots[:, 1])


def test_masks_and_slices_move_together(spots):
    moved = augment(spots, [*set(OF_THE_PAPER) - {"gamma", "noise"}, "mirror", "zoom"])
    assert torch.equal(moved[:, 0, 0], moved[:, 1, 1])
    assert (moved != spots).flatten(1).any(1).float().mean() > 0.9
    assert torch.equal(augment(spots, []), spots)
