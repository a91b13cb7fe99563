import numpy as np
import pytest
import torch

from CovidScreenLib.analysis.grader_channels import grader_input
from CovidScreenLib.networks.attention import hires_cam
from CovidScreenLib.networks.grader.modules import Grader, resize, views_of
from CovidScreenLib.networks.grader.spec import Channel, InputSpec, Layout
from CovidScreenLib.scans.phantom import make_phantom
from CovidScreenLib.training.grader.progressive import GraderSettings
from Testing.phantoms import true_masks


@pytest.fixture(scope="module")
def phantom():
    return make_phantom(40, 10, spacing=(10, 4, 4))


def prepared(spec, phantom):
    return grader_input(spec, phantom.scan, true_masks(phantom))


def test_the_papers_parameter_count():
    assert sum(parameter.numel() for parameter in Grader(Layout.CHEST, 1, 2).parameters()) == 1_352_386


@pytest.mark.parametrize(("layout", "channels", "parts"), [(Layout.CHEST, 1, 1), (Layout.CONTEXT, len(Channel), 2)])
def test_growing_changes_no_answer(layout, channels, parts):
    torch.manual_seed(0)
    network, batch = Grader(layout, channels, 4).eval(), torch.rand(2, channels, parts, 15, 64, 64)
    before = network(resize(resize(batch, (12, 32, 32)), (8, 16, 16)))
    network.grow((8, 16, 16))
    network.grow((12, 32, 32))
    torch.testing.assert_close(network.eval()(batch), before, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("shares", "grade"), [((0, 0), 0), ((0, 0.02), 1), ((0.2, 0.2), 1), ((0.1, 0.3), 2), ((0.6, 0), 3)]
)
def test_the_compact_network_starts_as_the_worse_lungs_grade_whichever_it_is(shares, grade):
    network, batch = Grader(Layout.CONTEXT, len(Channel), 4).eval(), torch.zeros(1, len(Channel), 2, 8, 12, 8)
    batch[0, Channel.LUNG], batch[0, Channel.OPACITY] = 1, torch.tensor(shares).view(2, 1, 1, 1)
    batch[0, Channel.CONFIDENCE] = 0.9 * batch[0, Channel.OPACITY]
    assert network(batch).argmax() == grade
    torch.testing.assert_close(network(batch), network(batch.flip(2)))


def test_the_compact_network_starts_by_trusting_a_small_sure_opacity_above_unsure_haze_or_solid_tissue():
    def odds_of_nor(voxels, confidence, solid=0):
        batch = torch.zeros(1, len(Channel), 2, 8, 12, 8)
        batch[0, Channel.LUNG] = 1
        batch[0, [Channel.OPACITY, Channel.CONFIDENCE, Channel.SOLID], 0, 0, 0, :voxels] = torch.tensor(
            [[1], [confidence], [solid]]
        )
        return Grader(Layout.CONTEXT, len(Channel), 4).eval()(batch)[0, 0]

    assert odds_of_nor(1, 0.9) < min(odds_of_nor(8, 0.5), odds_of_nor(3, 0.9, solid=1))


def test_the_compact_input_keeps_each_lungs_share(phantom):
    for stage in GraderSettings().chosen_stages:
        spec = GraderSettings().spec(stage)
        sums = views_of(spec, torch.from_numpy(prepared(spec, phantom))[None], [0])[0].sum((2, 3, 4))
        assert (100 * sums[Channel.OPACITY] / sums[Channel.LUNG]).tolist() == pytest.approx([40, 10], abs=1.5)


def test_the_papers_window_and_lung_mask():
    hu = np.tile(np.array([-1024, -300, 400, 900], np.int16), (2, 4, 1))
    lungs = np.tile(np.array([1, 1, 2, 0], np.uint8), (2, 4, 1))
    masked, whole = (
        InputSpec(Layout.CHEST, [(2, 4, 4)], 1, mask, False).prepare(hu, lungs, 0 * lungs) for mask in (True, False)
    )
    assert (masked[0, 0, 0, 0].tolist(), whole[0, 0, 0, 0].tolist()) == ([0, 128, 255, 0], [0, 128, 255, 255])


def test_views_are_distinct_shifts_within_a_voxel(phantom):
    spec = GraderSettings("paper", stages=["P2"]).spec()
    scan = torch.from_numpy(prepared(spec, phantom))
    planes = views_of(spec, scan.expand(32, *scan.shape), range(32)).sum((1, 2, 3))
    centres = torch.stack([planes.sum(axis) @ torch.arange(32.0) for axis in (1, 2)], 1) / planes.sum((1, 2))[:, None]
    assert 0.4 < (centres - centres[0]).abs().max() < 0.55
    assert torch.pdist(centres).min() > 0.05


@pytest.mark.parametrize("view", [0, 1, 40, 63])
def test_a_trained_model_gets_the_views_that_training_gave_it(phantom, view):
    settings = GraderSettings("paper", stages=["P1", "P2"])
    spec = settings.spec(settings.chosen_stages[0])
    scan = prepared(spec, phantom)
    np.testing.assert_allclose(
        spec.view(scan, view), views_of(spec, torch.from_numpy(scan)[None], [view])[0], atol=1e-5
    )


def test_the_papers_stages():
    settings = GraderSettings("paper")
    stages = [(stage.size, stage.views, stage.batch) for stage in settings.chosen_stages]
    assert stages == [((20, 128, 128), 8, 8), ((27, 256, 256), 4, 4), ((36, 512, 512), 1, 2)]
    assert settings.spec().channels == [0]


@pytest.mark.parametrize(("layout", "channels", "parts"), [(Layout.CHEST, 1, 1), (Layout.CONTEXT, len(Channel), 2)])
def test_its_heat_map_is_exactly_grad_cam(layout, channels, parts):
    torch.manual_seed(0)
    base, volumes = Grader(layout, channels, 4).eval().base, torch.rand(parts, channels, 8, 32, 32)
    features = base.features(volumes).detach().requires_grad_()

    def score(maps):
        logits = base.head(maps, volumes)
        return (logits[:, 1] - logits[:, 0]).square()

    (gradient,) = torch.autograd.grad(score(features).sum(), features)
    grad_cam = (gradient.mean((2, 3, 4), keepdim=True) * features).sum(1, keepdim=True).relu()
    assert grad_cam.max() > 0
    torch.testing.assert_close(hires_cam(features, score), grad_cam, rtol=1e-3, atol=1e-9)
