from dataclasses import replace

import numpy as np
import pytest
import yaml
from support import MOTOR_ARM

from softbot_models.common import InputError
from softbot_models.rod import Arm, load_arm, save_arm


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
