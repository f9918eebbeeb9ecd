import csv

import numpy as np
import pytest
import scipy.linalg

from softbot_models.common import InputError
from softbot_models.contact import BODY_REGIONS, Impact
from softbot_models.contact.impact import QUANTITIES

SCENARIO = {
    "contact_mass": 12,
    "payload_capacity": 3,
    "latch_stiffness": 4e5,
    "speed": 0.1,
    "force_limit": 100,
}


def test_every_value_of_the_latch_table_is_met(shared):
    with open(shared / "tables/latch.csv") as stream:
        rows = [list(row.values())[1:-1] for row in csv.DictReader(stream)]
    for row in rows:
        mass, capacity, plate, speed, slow, limit, depth, arm, *rest = (
            float(v) if v else None for v in row
        )
        found = Impact(mass, plate, speed, limit, capacity, 0, slow, depth, arm).to_dict()
        names = [*QUANTITIES, "chain_peak_force"]
        expected = [value and pytest.approx(value, rel=1e-12, abs=0) for value in rest]
        assert [found[name] for name in names] == expected


def test_the_body_regions_are_those_of_the_table(shared):
    with open(shared / "tables/body_regions.csv") as stream:
        rows = list(csv.reader(stream))[1:]
    assert {
        name: (
            float(force),
            float(force) * float(times) if times else None,
            1e3 * float(k),
            float(mass),
        )
        for name, force, _, times, k, mass in rows
    } == BODY_REGIONS


def test_the_scenario_shows_how_a_soft_spring_hides_the_peak():
    impact = Impact(**SCENARIO, guarded_speed=0.03, penetration=0.0024)
    assert (impact.simulated_peak, impact.rigid_peak) == pytest.approx((37.5, 189.7367))
    assert impact.guarded_rigid_peak == pytest.approx(56.921)
    assert impact.chain_peak_force(impact.break_even_arm_stiffness) == pytest.approx(100)
    assert "25.6 times softer" in impact.notes()[0]


@pytest.mark.parametrize("damping", [0, 0.05, 0.3, 0.49, 0.7, 1, 1.05, 3])
@pytest.mark.parametrize("drive", [0, 30, 2000])
def test_drive_and_damping_meet_an_integration(damping, drive):
    impact = Impact(**SCENARIO, drive_force=drive, damping_ratio=damping)
    mass, stiffness = 9, 4e5
    damper = 2 * damping * np.sqrt(mass * stiffness)
    step = scipy.linalg.expm(
        1e-5 * np.array([[0, 1, 0], [-stiffness / mass, -damper / mass, drive / mass], [0] * 3])
    )
    state, peak = np.array([0, 0.1, 1]), 0
    for _ in range(4000):
        peak, state = max(peak, stiffness * state[0] + damper * state[1]), step @ state
    assert impact.full_peak == pytest.approx(peak, rel=1e-5)
    if drive < 50:
        safe = Impact(
            **{**SCENARIO, "speed": impact.safe_speed}, drive_force=drive, damping_ratio=damping
        )
        assert safe.full_peak == pytest.approx(100)


def test_no_speed_is_safe_once_the_drive_is_half_the_limit():
    impact = Impact(**SCENARIO, drive_force=50)
    assert impact.safe_speed == 0 and "no speed is safe" in impact.notes()[0]


def test_a_speed_of_zero_is_valid_and_within_the_limit():
    impact = Impact(**{**SCENARIO, "speed": 0}, penetration=0.002)
    assert impact.rigid_peak == 0 and impact.within_limit
    assert impact.break_even_arm_stiffness is None and impact.timescale_ratio is None
    assert "plate alone is within the limit" in impact.notes()[0]


def test_a_free_hand_recoils_and_a_skull_never_counts_as_free():
    assert Impact.on_body("hand", contact_mass=10, speed=1).safe_speed == pytest.approx(
        1.36, abs=0.005
    )
    skull = Impact.on_body("skull", contact_mass=10, speed=1)
    assert (skull.force_limit, skull.moving_mass) == (130, 10)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("speed", np.nan),
        ("speed", -1),
        ("latch_stiffness", 0),
        ("payload_capacity", 12),
        ("penetration", 0),
        ("force_limit", np.inf),
    ],
)
def test_an_impossible_value_is_refused_by_name(name, value):
    with pytest.raises(InputError, match=name):
        Impact(**{**SCENARIO, name: value})
