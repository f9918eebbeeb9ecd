"""What a parameter file gives a node, and which files are refused."""

import pytest

from softbot_models.common import InputError
from softbot_models.pipeline.parameters.node_parameters import read_parameters

LIMIT = "force_limit: 50"


@pytest.fixture
def read(tmp_path):
    def call(sections, namespace=None, node="contact_monitor"):
        text = "".join(f"'{key}': {{ros__parameters: {{{v}}}}}\n" for key, v in sections.items())
        (tmp_path / "p.yaml").write_text(text)
        return read_parameters(tmp_path / "p.yaml", node, namespace)

    return call


@pytest.mark.parametrize("namespace", [None, "", "arm1", "/lab/arm1/"])
def test_a_plain_key_holds_in_every_namespace(read, namespace):
    assert read({"contact_monitor": LIMIT}, namespace) == {"force_limit": 50}


@pytest.mark.parametrize(
    ("key", "values", "cause"),
    [
        ("/**/contact_moniter", LIMIT, "Did you mean 'contact_monitor'"),
        ("/**/contact_moniter", "timeout: 0.1", "Did you mean 'contact_monitor'"),
        ("/**/monitor", LIMIT, "unknown node 'monitor'"),
        ("/contact_monitor", LIMIT, "does not apply to /arm1/contact_monitor"),
        ("/arm2/contact_monitor", LIMIT, "leaves force_limit at the default"),
        ("/*", LIMIT, "does not apply"),
        ("/**", "force_limit: null", "must be a number"),
        ("/**", "force_limit: {value: 50}", "must be a number"),
        ("/**", "force_limit.value: 50", "unknown parameter"),
        ("/**", "use_sim_time: maybe", "true or false"),
        ("contact_monitor", "use_markers: false", "unknown parameter"),
    ],
)
def test_a_value_that_would_be_lost_is_refused(read, key, values, cause):
    with pytest.raises(InputError, match=cause):
        read({key: values}, "arm1")


def test_a_file_for_two_arms_needs_the_namespace(read):
    file = {"contact_monitor": LIMIT, "/arm2/contact_monitor": "force_limit: 70"}
    assert [read(file, each)["force_limit"] for each in ("", "arm2")] == [50, 70]
    with pytest.raises(InputError, match="give the namespace"):
        read(file)
    assert read({"/arm2/contact_monitor": LIMIT}) == {"force_limit": 50}


@pytest.mark.parametrize("other", ["/arm2/contact_monitor", "gripper", "contact_monitor_2"])
def test_a_section_that_may_be_for_another_node_is_reported(read, caplog, other):
    assert read({"/arm1/contact_monitor": "timeout: 1", other: LIMIT}, "arm1") == {"timeout": 1}
    assert f"'{other}' does not apply" in caplog.text


def test_the_other_nodes_of_a_lab_pass_in_silence(read, caplog):
    assert read({"camera": "timeout: 3, exposure: 2", "/**": LIMIT}) == {"force_limit": 50}
    assert not caplog.text
