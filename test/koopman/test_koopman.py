import numpy as np
import pytest
import scipy.linalg

from softbot_models.common import InputError
from softbot_models.koopman import (
    Delays,
    Monomials,
    Operator,
    Trajectory,
    fit_edmdc,
    fit_generator,
    fit_pi_edmdc,
)
from softbot_models.koopman.regression import lasso

A, B = np.array([[0.9, 0.2], [-0.1, 0.8]]), np.array([[0.0], [0.5]])
N = np.array([[0.05, 0.0], [0.1, -0.05]])
LINEAR, QUADRATIC = Monomials.up_to(2, 1), Monomials.up_to(2, 2)


def runs(step, count=3, length=30, size=2):
    rng, result = np.random.default_rng(0), []
    for _ in range(count):
        inputs, states = rng.normal(size=(length, 1)), [rng.normal(size=size)]
        for held in inputs:
            states.append(step(states[-1], held))
        result.append(Trajectory(np.array(states), inputs))
    return result


def manifold(states, inputs):
    return np.column_stack([-0.1 * states[:, 0], states[:, 0] ** 2 - states[:, 1]])


def generator(bilinear=False):
    rng = np.random.default_rng(1)
    return fit_generator(
        manifold, QUADRATIC, rng.normal(size=(200, 2)), rng.normal(size=(200, 1)), bilinear
    )


def test_linear_edmdc_recovers_a_linear_system_from_separate_runs():
    matrix = fit_edmdc(runs(lambda x, u: A @ x + B @ u), LINEAR).matrix
    assert matrix[1:] == pytest.approx(np.hstack([np.zeros((2, 1)), A, B]), abs=1e-10)


def test_bilinear_edmdc_recovers_a_bilinear_system():
    data = runs(lambda x, u: A @ x + B @ u + u[0] * N @ x)
    operator = fit_edmdc(data, LINEAR, bilinear=True)
    assert operator.matrix[1:, 1:] == pytest.approx(np.hstack([A, B, N]), abs=1e-10)
    assert operator.rollout(data[0].states[0], data[0].inputs) == pytest.approx(data[0].states)


def test_the_columns_of_an_operator_are_phi_then_u_then_each_input_times_phi():
    x, y, u, v = 0.3, -0.7, 2.0, 5.0
    phi = np.array([x, y, x * x, x * y, y * y])
    matrix = np.random.default_rng(0).normal(size=(6, 18))
    expected = matrix[1:3] @ np.r_[1, phi, u, v, u * phi, v * phi]
    operator = Operator(matrix, QUADRATIC, bilinear=True)
    assert operator.step([[x, y]], [[u, v]])[0] == pytest.approx(expected)
    assert operator.rollout([x, y], [[u, v]])[1] == pytest.approx(expected)


@pytest.mark.parametrize("bilinear", [False, True])
def test_a_system_needs_no_inputs(bilinear):
    data = [Trajectory(x, u[:, :0]) for x, u in runs(lambda x, u: A @ x)]
    states, inputs = data[0]
    assert fit_edmdc(data, LINEAR, bilinear).rollout(states[0], inputs) == pytest.approx(states)


def test_delays_recover_a_system_of_which_half_is_seen():
    seen = [Trajectory(x[:, :1], u) for x, u in runs(lambda x, u: A @ x)]
    matrix = fit_edmdc([Delays(1)(each) for each in seen], LINEAR).matrix
    assert matrix[1, 1:3] == pytest.approx([np.trace(A), -np.linalg.det(A)])


def test_a_known_field_acts_on_each_delayed_copy():
    states = np.array([[1.0, 2.0, 3.0, 4.0]])
    assert Delays(1).field(manifold)(states, None)[0] == pytest.approx([-0.1, -1, -0.3, 5])


def test_the_generator_of_the_slow_manifold_is_exact():
    rows = [QUADRATIC.terms.index(term) for term in [(0,), (1,), (0, 0)]]
    expected = np.array([[-0.1, 0, 0], [0, -1, 1], [0, 0, -0.2]])
    assert generator()[np.ix_(rows, rows)] == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("bilinear", [False, True])
def test_without_a_penalty_the_split_is_plain_edmdc(bilinear):
    data = runs(lambda x, u: A @ np.tanh(x) + B @ u)
    split = fit_pi_edmdc(data, QUADRATIC, generator(bilinear), 0.1, bilinear, penalty=0)
    assert split.matrix == pytest.approx(fit_edmdc(data, QUADRATIC, bilinear).matrix, abs=1e-8)


def test_a_strong_penalty_leaves_the_known_term():
    split = fit_pi_edmdc(
        runs(lambda x, u: A @ x + B @ u), QUADRATIC, generator(), 0.1, penalty=1e12
    )
    assert split.matrix == pytest.approx(scipy.linalg.expm(0.1 * generator())[:6], abs=1e-9)


def test_a_few_samples_find_an_unknown_forcing():
    exact = scipy.linalg.expm(
        0.01 * np.array([[-0.1, 0, 0, 0], [0, -1, 1, 3], [0, 0, -0.2, 0], [0] * 4])
    )

    def step(x, u):
        return (exact @ [*x, x[0] ** 2, *u])[:2]

    operator = fit_pi_edmdc(
        runs(step, 1, 3), QUADRATIC, generator(), 0.01, penalty=1e6, input_penalty=0
    )
    states, inputs = runs(step, 2, 200)[1]
    assert operator.rollout(states[0], inputs) == pytest.approx(states, abs=1e-4)


def test_the_lasso_shrinks_orthogonal_features_by_its_penalty():
    features = scipy.linalg.hadamard(8)[:3].astype(float)
    true = np.array([[0.8, 0.05, -np.sqrt(1 - 0.8**2 - 0.05**2)]])
    fitted = lasso(features, true @ features, 0.1)
    assert fitted == pytest.approx(np.array([[0.7, 0, true[0, 2] + 0.1]]), abs=1e-8)
    assert fitted[0, 1] == 0


def test_a_rollout_that_diverges_ends_in_nan():
    operator = fit_edmdc(runs(lambda x, u: 2 * x + B @ u, length=10), LINEAR)
    assert np.isnan(operator.rollout(np.ones(2), np.zeros((500, 1)))[-1]).all()


def test_bad_data_is_refused_by_name():
    with pytest.raises(InputError, match="trajectory 0 is not finite"):
        fit_edmdc([Trajectory(np.full((3, 2), np.nan), np.zeros((2, 1)))], LINEAR)
    with pytest.raises(InputError, match="unknown shrinkage"):
        fit_edmdc(runs(lambda x, u: x), LINEAR, shrinkage="ridge")
