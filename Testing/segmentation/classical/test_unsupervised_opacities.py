import numpy as np

from CovidScreenLib.segmentation.classical.spcnn import spcnn_opacities


def opacities_of(hu, ground_glass_hu=-650):
    return spcnn_opacities(hu.astype(np.float32), hu < 30, 5, ground_glass_hu, -350)


def lung():
    hu = np.full((9, 90, 90), 40)
    hu[:, 5:85, 5:85] = -870
    return hu


def test_opacities_are_typed_by_density_and_a_denser_vessel_is_dropped():
    hu = lung()
    hu[2:7, 10:30, 10:30], hu[2:7, 50:70, 10:30], hu[:, 10:80, 60:63] = -550, -100, 0
    labels = opacities_of(hu)
    assert (labels[4, 13:27, 13:27] == 1).all() and (labels[4, 53:67, 13:27] == 2).all()
    assert not labels[..., 40:].any()


def test_the_ground_glass_threshold_decides_on_a_faint_patch():
    hu = lung()
    hu[2:7, 10:30, 10:30] = -620
    assert opacities_of(hu)[4, 20, 20] == 1
    assert not opacities_of(hu, ground_glass_hu=-580).any()


def test_the_slice_that_grazes_the_diaphragm_is_not_ground_glass():
    hu = lung()
    hu[:3, 20:60, 20:60], hu[3, 20:60, 20:60] = 50, -500
    assert not opacities_of(hu).any()
