"""The vortex lattice of the wing example against lifting-line and thin-aerofoil theory."""

import lattice
import numpy as np
from helpers import close


def lifting_line(aspect, terms=60):
    """Prandtl's lift slope and span efficiency for a rectangular wing, by Glauert's series."""
    n, angle = 2 * np.arange(terms)[None] + 1, np.pi / 2 * np.arange(1, terms + 1)[:, None] / terms
    a = np.linalg.solve(np.sin(n * angle) * (2 * aspect / np.pi + n / np.sin(angle)), np.ones(terms))
    return np.pi * aspect * a[0], a[0] ** 2 / (n[0] @ a**2)


def slope_and_efficiency(wing, aspect):
    lift, drag = wing(np.append(np.zeros(20), 1.0))
    return lift / np.deg2rad(1), lift**2 / (np.pi * aspect * drag)


def test_a_slender_wing_matches_lifting_line_theory():
    found, expected = slope_and_efficiency(lattice.wing(20, 1), 40), lifting_line(40)
    close(found[0], expected[0], 0.015)
    close(found[1], expected[1], 0.06)  # a lifting line is too full at square tips


def test_the_goland_wing_has_a_little_less_lift_than_a_lifting_line():
    found, expected = slope_and_efficiency(lattice.goland, 40 / 6), lifting_line(40 / 6)
    assert 0.9 < found[0] / expected[0] < 1 and expected[1] < found[1] < 1


def test_surfaces_act_as_thin_aerofoil_flaps_and_fade():
    def lift(deflection, attack=0.0):
        return lattice.wing(20, 1)(np.append(np.full(20, deflection), attack))[0]

    hinge = np.arccos(1 - 2 * 0.75)
    close(lift(0.1) / lift(0, 0.1), 1 - (hinge - np.sin(hinge)) / np.pi, 0.06)
    assert lift(10.0) < 0.75 * 100 * lift(0.1)


def test_the_least_drag_is_that_of_elliptic_loading():
    close(lattice.least_drag(), lattice.REQUIRED_LIFT**2 / (np.pi * 40 / 6), 1e-3)
