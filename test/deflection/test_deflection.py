import csv
import json

import numpy as np
import pytest
from scipy.integrate import solve_bvp

from softbot_models.common import InputError
from softbot_models.deflection import (
    analytical_deflection,
    deflect,
    elastica,
    load_model,
    predict_deflection,
)
from softbot_models.deflection import deform_mlp_training as training
from softbot_models.deflection.surrogate import ElasticaSurrogate, fit_table, unfold
from softbot_models.files import shipped

STATIONS = np.linspace(0, 1, 11)


def test_the_solver_and_the_surrogate_meet_the_table(shared):
    with open(shared / "tables/elastica.csv") as stream:
        rows = list(csv.DictReader(stream))
    for row in rows:
        loads = float(row["load_parameter"]) * np.eye(2)[int(row["load_type"] == "uniform")]
        expected = [
            float(row[k])
            for k in ("tip_deflection_over_L", "tip_shortening_over_L", "tip_angle_rad")
        ]
        exact, served = elastica.curves(*loads[:, None], STATIONS), deflect(1, 1, *loads)
        for result, tolerance in ((exact, 1e-8), (served, 1e-4)):
            found = [result.deflection[0, -1], 1 - result.axial[0, -1], result.tip_angle[0]]
            assert found == pytest.approx(expected, rel=tolerance)


@pytest.mark.parametrize(("tip", "uniform"), [(10, 0), (-3, 8), (5, 5), (20, -100), (100, 100)])
def test_the_solver_meets_another_method(tip, uniform):
    mesh, y = np.linspace(0, 1, 101), np.zeros((4, 101))
    for share in np.linspace(0, 1, 21)[1:] ** 2:
        solution = solve_bvp(
            lambda s, y, k=share: [
                y[1],
                -k * (tip + uniform * (1 - s)) * np.cos(y[0]),
                np.cos(y[0]),
                np.sin(y[0]),
            ],
            lambda a, b: [a[0], b[1], a[2], a[3]],
            mesh,
            y,
            tol=1e-8 if share == 1 else 1e-3,
            max_nodes=100_000,
        )
        y = solution.sol(mesh)
    ours = elastica.curves(np.array([tip], float), np.array([uniform], float), STATIONS)
    assert np.vstack([ours.axial, ours.deflection]) == pytest.approx(
        solution.sol(STATIONS)[2:], abs=1e-8
    )


def test_the_surrogate_meets_the_solver_on_fresh_loads():
    rng = np.random.default_rng(7)
    sizes = np.hstack([10 ** rng.uniform(-6, 1, (2, 2000)), rng.uniform(0, 10, (2, 1000))])
    tip, uniform = sizes * rng.choice([-1, 1], sizes.shape)
    exact, quick = elastica.curves(tip, uniform, STATIONS), deflect(1, 1, tip, uniform, STATIONS)
    larger = np.maximum(
        *(deflect(1, 1, *alone).deflection[:, -1] for alone in ((sizes[0], 0), (0, sizes[1])))
    )
    assert (
        np.hypot(quick.axial - exact.axial, quick.deflection - exact.deflection).T.max(axis=0).max()
        < 1e-4
    )
    assert (np.abs(quick.deflection - exact.deflection).max(axis=1) / larger).max() < 1e-4
    assert quick.tip_compliance == pytest.approx(exact.tip_compliance, rel=2e-4)
    assert quick.in_envelope.all() and not quick.solver.any()


@pytest.mark.slow
def test_one_case_equals_that_case_in_a_batch_and_in_a_rebuilt_table():
    one, batch = (
        deflect(0.3, 0.1, 2.0, -7.0, STATIONS),
        deflect(0.3, 0.1, [2.0, 1.0], -7.0, STATIONS),
    )
    for single, many in zip(one[1:5], batch[1:5], strict=True):
        assert single[0] == pytest.approx(many[0], abs=1e-14)
    rebuilt = ElasticaSurrogate(STATIONS, unfold(*fit_table())).one(1.8, -1.89)
    assert 0.3 * rebuilt.deflection == pytest.approx(one.deflection[0], abs=1e-9)


def test_plain_floats_give_what_arrays_give():
    beam = (0.3, 0.126, 0.5, -13.0)
    for plain, general in zip(deflect(*beam), deflect(*np.array(beam)[:, None]), strict=True):
        assert (plain.shape, plain.dtype) == (general.shape, general.dtype)
        np.testing.assert_allclose(plain.astype(float), general.astype(float), rtol=1e-14)


def test_no_load_and_the_wall_are_exactly_zero():
    for result in (deflect(2, 3, stations=STATIONS), deflect(2, 3, [0, 5, 50], stations=STATIONS)):
        assert not result.deflection[0].any() and np.array_equal(result.axial[0], 2 * STATIONS)
        assert not result.deflection[:, 0].any() and not result.axial[:, 0].any()


@pytest.mark.parametrize("model", ["elastica", "euler-bernoulli"])
def test_small_loads_in_si_give_beam_theory(model):
    result = deflect(2.0, 400.0, 1e-3, 2e-3, model=model)
    assert result.deflection[0, -1] == pytest.approx(1e-3 * 8 / 1200 + 2e-3 * 16 / 3200, rel=1e-7)
    assert result.tip_angle[0] == pytest.approx(1e-3 * 4 / 800 + 2e-3 * 8 / 2400, rel=1e-7)
    assert result.tip_compliance[0] == pytest.approx(8 / 1200, rel=1e-7)


@pytest.mark.parametrize("load", [3.3, 30.0])
def test_the_compliance_is_the_slope_of_the_deflection(load):
    result = deflect(1, 1, [load - 1e-3, load, load + 1e-3], 2.2)
    slope = (result.deflection[2, -1] - result.deflection[0, -1]) / 2e-3
    assert result.tip_compliance[1] == pytest.approx(slope, rel=1e-3)


def test_each_case_says_who_answered_and_whether_it_was_inside():
    result = deflect(1, 1, [10, -10.01, 0.2])
    assert result.in_envelope.tolist() == [True, False, True] and result.solver.tolist() == [
        0,
        1,
        0,
    ]
    network = deflect(1, 1, [0.005, 0.01, -0.4, 0.41], model="deform-mlp")
    assert network.in_envelope.tolist() == [False, True, True, False]
    assert network.deflection[2, -1] == pytest.approx(-0.4 / 3, rel=0.01)
    assert network.tip_angle[2] == pytest.approx(-0.2, rel=0.1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((1, 1, np.nan), "tip_load must be finite"),
        (([1, 0], 1), "length must be positive and finite, got 0 in case 1"),
        ((1, -1), "rigidity must be positive"),
        (([1, 1], [1, 1, 1]), "2 of length, 3 of rigidity"),
        ((np.ones(10_001), 1), "over the limit of 10,000"),
        ((1, 1, 101), "over the limit of 100"),
        ((1, 1, 1, 0, [0, 2]), "stations"),
        ((1, 1, 1, 0, None, "elastic"), "Did you mean 'elastica'"),
    ],
)
def test_bad_input_is_refused_by_name(arguments, cause):
    with pytest.raises(InputError, match=cause):
        deflect(*arguments)


def test_the_shipped_network_reaches_its_scores_in_the_model_cards_call_form():
    network, stats = load_model()
    xi = np.linspace(0, 1, 81)
    predicted = predict_deflection(network, xi, load_param=0.3, load_type="tip", stats=stats)
    assert predicted == pytest.approx(analytical_deflection(xi, 0.3, "tip"), abs=3e-4)
    weights = dict(np.load(shipped("resource/deform_mlp/weights.npz")))
    splits = training.make_splits(0)
    score = training.scores(training.Trained(weights, stats, []), splits)[
        "interpolation", "DeformMLP"
    ]
    assert score[0] > 0.9999 and score[2] < 0.01
    assert sum(array.size for array in weights.values()) == 17_153
    assert len(set(np.concatenate([beams.loads for beams in splits.values()]))) == 1800


@pytest.mark.slow
def test_training_writes_weights_that_load_both_ways(softbot, tmp_path):
    pytest.importorskip("torch", reason="torch is not installed")
    status, out, _ = softbot("train", "deform-mlp", "-o", "net", "--epochs", 3)
    assert status == 0 and "0.97085" in out and "linear regression" in out
    assert json.loads((tmp_path / "net/config.json").read_text())["parameters"] == 17_153
    tips = []
    for name in ("pytorch_model.bin", "weights.npz"):
        network, stats = load_model(tmp_path / "net" / name)
        tips.append(predict_deflection(network, STATIONS, 0.3, "uniform", stats)[-1])
    assert tips[0] == tips[1] == pytest.approx(0.3 / 8, rel=0.1)


@pytest.mark.slow
def test_a_checkpoint_with_more_than_tensors_is_refused(tmp_path):
    torch = pytest.importorskip("torch", reason="torch is not installed")
    torch.save(torch.nn.Linear(3, 128), tmp_path / "pytorch_model.bin")
    with pytest.raises(InputError, match="UnpicklingError"):
        load_model(tmp_path / "pytorch_model.bin")
