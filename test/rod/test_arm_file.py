import re
from dataclasses import replace

import numpy as np
import pytest
import yaml
from support import MOTOR_ARM

from softbot_models.common import InputError
from softbot_models.rod import Arm, load_arm, save_arm
from softbot_models.rod.plausibility import check_calibrated


def test_an_arm_file_comes_back_as_it_was_saved(arm, tmp_path):
    save_arm(arm, tmp_path / "arm.yaml")
    assert load_arm(tmp_path / "arm.yaml") == arm


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (("length:", "lenght:"), "Did you mean 'length'"),
        (("length: 0.5", "length: 500"), "length must be at most"),
        (("mass: 0.034", "mass: .nan"), "mass must be finite"),
        (("format_version: 3", "format_version: 4"), "newer"),
        (("drag: 0.01", "drag: 0.01\ndrag: 1"), "given again"),
    ],
)
def test_a_bad_arm_file_names_the_cause(arm, tmp_path, change, cause):
    path = tmp_path / "arm.yaml"
    save_arm(arm, path)
    path.write_text(path.read_text().replace(*change))
    with pytest.raises(InputError, match=cause):
        load_arm(path)


def test_an_arm_file_takes_numbers_as_people_write_them(arm, tmp_path):
    path = tmp_path / "arm.yaml"
    save_arm(arm, path)
    path.write_text(path.read_text().replace("207000000000.0", "207e9").replace("35.0", "35"))
    assert load_arm(path) == arm


def test_a_description_comes_back_and_is_written_in_format_2_if_that_holds_it(arm, tmp_path):
    save_arm(MOTOR_ARM, tmp_path / "arm.yaml")
    assert load_arm(tmp_path / "arm.yaml") == MOTOR_ARM
    assert (arm.to_dict()["format_version"], MOTOR_ARM.to_dict()["format_version"]) == (3, 3)


@pytest.mark.parametrize(
    ("where", "change", "cause"),
    [
        ((), {"drive": "position"}, "unknown drive"),
        ((), {"drive": "tension"}, "tendon 1: pull_range needs"),
        ((), {"friction": -0.1}, "friction must be at least"),
        ((), {"length": 0.3}, "length belongs in each of the sections"),
        ((), {"sections": []}, "number of sections"),
        ((), {"format_version": 1}, "format_version must be 2"),
        (("sections", 1), {"density": 1000}, "section 2: give either mass or density"),
        (("sections", 0), {"inner_radius": 0.01}, "section 1: inner_radius"),
        (("sections", 0), {"disks": 2.5}, "section 1: disks must be a whole"),
        (("sections", 0), {"discs": 2}, "Did you mean 'disks'"),
        (("sections", 0), {"rest_curvature": [1]}, "section 1: rest_curvature"),
        (("tendons", 2), {"ends_at": 0.9}, "tendon 3: ends_at"),
        (("tendons", 0), {"pull_range": [-10, 10]}, "tendon 1: a pull_range of 10 m"),
        (("tendons", 0), {"pull_range": [0.01, 0]}, "tendon 1: pull_range must rise"),
        (("markers", 0), {"arc_length": 0.29}, "arc_length must rise"),
        (("markers", 0), {"offset": [0, 0]}, "marker 1: offset"),
    ],
)
def test_a_bad_description_is_refused_by_key(where, change, cause):
    data = yaml.safe_load(yaml.safe_dump(MOTOR_ARM.to_dict()))
    (data[where[0]][where[1]] if where else data).update(change)
    with pytest.raises(InputError, match=cause):
        Arm.from_dict(data)


def test_a_density_gives_the_mass_of_a_tapered_tube():
    section = {"length": 0.3, "radius": 0.02, "end_radius": 0.01, "inner_radius": 0.005}
    section |= {"youngs_modulus": 1e6, "shear_modulus": 4e5, "density": 1000}
    arm = Arm.from_dict({"gravity": [0, 0, 0], "tendons": [], "sections": [section]})
    assert arm.mass == pytest.approx(1000 * np.pi * 0.3 * (7e-4 / 3 - 25e-6))
    tip = arm.profile(np.array([0.3]))
    assert tip.bending_stiffness == pytest.approx(1e6 * np.pi / 4 * (1e-8 - 0.005**4))
    assert tip.mass_per_length == pytest.approx(1000 * np.pi * 75e-6)


@pytest.mark.parametrize("name", ["length", "radius", "youngs_modulus", "shear_modulus", "mass"])
def test_replacing_a_summary_is_never_ignored(arm, name):
    value = 1.1 * getattr(arm, name)
    section = replace(arm.sections[0], **{name: value})
    assert replace(arm, **{name: value}).sections == (section,)
    assert getattr(replace(arm, sections=[section]), name) == value
    with pytest.raises(InputError, match=f"{name} follows from its sections"):
        replace(MOTOR_ARM, **{name: 1.1 * getattr(MOTOR_ARM, name)})


TYPED = """drive: displacement
gravity: [0, 0, 9.81]
sections:
  - {length: 0.5, radius: 0.001, youngs_modulus: 207e9, shear_modulus: 80e9, density: 7870}
tendons:
  - {offset: 0.015, angle_deg: 0, max_tension: 35}
  - {offset: 0.015, angle_deg: 120, max_tension: 35}
"""


FOAM = "1e5, shear_modulus: 4e4, density: 20"


def typed(tmp_path, *change):
    (tmp_path / "arm.yaml").write_text(TYPED.replace(*change), encoding="utf-8")
    return load_arm(tmp_path / "arm.yaml")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("change", [("displacement", "DISPLACEMENT"), (" ", "\N{NO-BREAK SPACE}")])
def test_a_typed_arm_file_reads_like_a_clean_one(tmp_path, change):
    assert typed(tmp_path, *change) == Arm.from_dict(yaml.safe_load(TYPED))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ((" displacement", ""), "drive is empty"),
        (("7870", "7.87"), r"density is in kg/m\^3.* 7870"),
        (("7870", "1.1"), r"density is in kg/m\^3.* 1100"),
    ],
)
def test_an_empty_drive_and_a_density_in_another_unit_are_named(tmp_path, change, cause):
    with pytest.raises(InputError, match=cause):
        typed(tmp_path, *change)


def test_a_foam_and_tendons_on_one_side_load_with_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="density is in kg"):
        foam = typed(tmp_path, "207e9, shear_modulus: 80e9, density: 7870", FOAM)
    assert foam.mass == pytest.approx(20 * foam.sections[0].volume)
    with pytest.warns(UserWarning, match="angle_deg is in degrees.*write 0, 120"):
        assert typed(tmp_path, "120", "2.0944").tendons[1].angle_deg == 2.0944


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (("207e9, shear_modulus: 80e9", "207e3, shear_modulus: 80e3"), "youngs_modulus.*in Pa"),
        (("207e9", "207"), "youngs_modulus.*in Pa"),
        (("80e9", "80e3"), "shear_modulus.*in Pa"),
        (("length: 0.5", "length: 500"), "length.*in m"),
        (("length: 0.5", "length: 18"), "length is in m"),
        (("density: 7870", "mass: 34"), "mass is in kg"),
        (("drive:", "payload: 50\ndrive:"), "payload.*in kg"),
        (("9.81", "981"), r"gravity.*m/s\^2"),
        (("120", "2.09"), "angle_deg is in degrees"),
    ],
)
def test_commands_refuse_a_value_in_another_unit(tmp_path, softbot, change, cause):
    (tmp_path / "arm.yaml").write_text(TYPED.replace(*change))
    with pytest.raises(InputError, match=cause):
        load_arm(tmp_path / "arm.yaml", strict=True)
    for command in (["simulate", "in.csv"], ["fit", "in.csv"], ["excite"]):
        status, _, errors = softbot(*command, "--arm", tmp_path / "arm.yaml", "-o", "out")
        assert status == 2 and re.search(cause, errors)


def test_a_saved_arm_opens_however_unlikely_it_is(tmp_path):
    save_arm(limp := replace(load_arm(), youngs_modulus=1e3), tmp_path / "arm.yaml")
    with pytest.warns(UserWarning, match="moduli are in Pa"):
        assert load_arm(tmp_path / "arm.yaml") == limp


def test_real_arms_are_within_physics(shared):
    arms = [load_arm(path, strict=True) for path in shared.glob("*/arm.yaml")]
    assert len(arms) > 5


def test_a_calibration_may_leave_its_drawing_but_not_physics(arm):
    check_calibrated(replace(arm, youngs_modulus=arm.youngs_modulus / 20, mass=0.2), arm)
    for change in ({"youngs_modulus": 5e12}, {"mass": 1e-4}, {"youngs_modulus": 1e8}):
        with pytest.raises(InputError, match=f"far outside physics.*{next(iter(change))}"):
            check_calibrated(replace(arm, **change), arm)
