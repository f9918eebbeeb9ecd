"""Every public call takes lists, copies what it keeps, and answers bad input with InputError."""

import copy
import pickle
from dataclasses import replace

import numpy as np
import pytest

from softbot_models import backbone, deflection, koopman, recordings, rod
from softbot_models.backbone import planning
from softbot_models.common import InputError
from softbot_models.contact import Impact
from softbot_models.koopman import Delays, Monomials, Operator, Trajectory
from softbot_models.recordings import Episode

ARM, MODEL = rod.load_arm(), backbone.load_model()
ROD, NETWORK = rod.Rod(ARM), deflection.load_model()
PULL, TIMES = np.array([5.0, 1.0, 2.0]), np.array([0.0, 0.01, 0.02])
PULLS, MARKERS = np.tile(PULL, (3, 1)), np.ones((3, 2, 3))
STATE, STRAIGHT = planning.rest_state(MODEL, PULL), np.zeros(ROD.size)
X, U = np.sin(np.arange(24.0) ** 2).reshape(12, 2), np.cos(np.arange(12.0))[:, None]
TERMS, RUNS = Monomials.up_to(2, 1), [Trajectory(X, U)]
OPERATOR, EPISODE = koopman.fit_edmdc(RUNS, TERMS), Episode.from_rows(TIMES, PULLS, MARKERS)
PUSH, PLATE = rod.Wrench(0.2, PULL / 10), np.array([0, 0, 0.6, 0, 0, 0, 1])
IMPACT, OPTIONS = Impact(9, 4e5, 0.1, 100), recordings.ReadOptions()


def advance(tensions, duration):
    simulator = rod.Simulator(ROD, PULL)
    simulator.advance(tensions, duration)
    return simulator.q


# Each call with good arguments. An array's wrong sizes are tried unless ANY_SIZE names it.
CALLS = {
    "Arm": (rod.Arm, 0.5, 1e-3, 2e11, 8e10, 0.03, PULL, ARM.tendons),
    "Tendon": (rod.Tendon, 0.01, 30.0, 20.0),
    "Wrench": (rod.Wrench, 0.2, PULL, PULL),
    "Rod": (lambda *given: rod.Rod(*given).size, ARM, [rod.Wrench(0.2)], 3),
    "stations": (lambda places: ROD.stations(places).positions(STRAIGHT), TIMES),
    "positions": (ROD.stations([0.5]).positions, STRAIGHT),
    "equilibrium": (rod.equilibrium, ROD, PULL, STRAIGHT),
    "simulate": (rod.simulate, ARM, TIMES, PULLS, TIMES, 0.01),
    "Simulator": (lambda *given: rod.Simulator(*given).q, ROD, PULL, 0.01, 2, 1e-6, STRAIGHT),
    "advance": (advance, PULL, 0.01),
    "load_arm": (rod.load_arm, "arm.yaml"),
    "save_arm": (rod.save_arm, ARM, "out"),
    "Trajectory": (lambda *given: koopman.fit_edmdc([Trajectory(*given)], TERMS), X, U),
    "Monomials": (lambda *given: Monomials(*given).terms, 2, [(0, 1)]),
    "up_to": (lambda *given: Monomials.up_to(*given).terms, 2, 2),
    "features": (TERMS, X[0]),
    "derivative": (TERMS.derivative, X.T, X.T),
    "Delays": (lambda count, run: Delays(count)(run), 2, RUNS[0]),
    "Operator": (Operator, OPERATOR.matrix, TERMS),
    "step": (OPERATOR.step, X, U),
    "rollout": (OPERATOR.rollout, X[0], U),
    "fit_edmdc": (lambda r, d, p: koopman.fit_edmdc(r, d, penalty=p), RUNS, TERMS, 0.1),
    "fit_generator": (koopman.fit_generator, lambda x, u: u - x, TERMS, X, U),
    "fit_pi_edmdc": (koopman.fit_pi_edmdc, RUNS, TERMS, np.zeros((4, 4)), 0.1),
    "Episode": (lambda t, u, s, m, o: Episode(t, u, s, m, "", o), TIMES, PULLS, TIMES, MARKERS, 5),
    "from_rows": (Episode.from_rows, TIMES, PULLS, MARKERS),
    "with_markers": (EPISODE.with_markers, MARKERS),
    "markers_at": (EPISODE.markers_at, TIMES, 0.1),
    "ReadOptions": (recordings.ReadOptions, {"t": "time"}, "ms", "mm", recordings.TensionMap()),
    "TensionMap": (lambda *given: recordings.TensionMap("", (), *given), PULL, PULL),
    "read_recording": (lambda *given: len(recordings.read_recording(*given)), "run.csv", OPTIONS),
    "write_csv": (recordings.write_csv, [EPISODE], "out"),
    "load_model": (lambda path: backbone.load_model(path).id, "model.npz"),
    "save_model": (backbone.save_model, MODEL, "out"),
    "predict": (MODEL.predict, TIMES, PULLS, TIMES),
    "run": (MODEL.run, TIMES, PULLS, TIMES),
    "markers": (MODEL.markers, STATE),
    "with_even_markers": (lambda count: MODEL.with_even_markers(count).markers(STATE), 2),
    "rest_state": (planning.rest_state, MODEL, PULL),
    "predict_trajectory": (planning.predict_trajectory, MODEL, STATE, PULLS[None]),
    "solve_tensions": (planning.solve_tensions, MODEL, 10 * TIMES, PULL, 5 * PULL),
    "linearize": (planning.linearize, MODEL, STATE, PULL),
    "predict_loaded_shape": (planning.predict_loaded_shape, MODEL, PULL, 0.01, [PUSH], STATE),
    "simulate_impact": (planning.simulate_impact, MODEL, STATE, PLATE, 1e4, 2 * PULL),
    "deflect": (deflection.deflect, PULL, PULL, TIMES, TIMES, TIMES, "elastica"),
    "predict_deflection": (
        deflection.predict_deflection,
        NETWORK[0],
        TIMES,
        0.1,
        "tip",
        NETWORK[1],
    ),
    "analytical_deflection": (deflection.analytical_deflection, TIMES, 0.1, "tip"),
    "Impact": (Impact, 9.0, 4e5, 0.1, 100.0),
    "on_body": (lambda region: Impact.on_body(region, contact_mass=9, speed=0.1), "hand"),
    "peak_force": (IMPACT.peak_force, 1e4, 0.2),
    "chain_peak_force": (IMPACT.chain_peak_force, 1e4),
}
# By the call's name and the argument's place.
ANY_SIZE = {("stations", 0), ("simulate", 3), ("markers_at", 0), ("predict", 2), ("run", 2)}
ANY_SIZE |= {("deflect", 4), ("predict_deflection", 1), ("analytical_deflection", 0)}
ANY_SIZE |= {("rollout", 1), ("predict_trajectory", 2)}  # any steps; their width is tried
ANY_SIZE |= {("TensionMap", 0), ("TensionMap", 1)}
ANY_NAN = {("Episode", 3), ("from_rows", 2), ("with_markers", 0)}
ANY_NAN |= {("features", 0), ("derivative", 0), ("derivative", 1)}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calls")
    rod.save_arm(ARM, folder / "arm.yaml")
    backbone.save_model(MODEL, folder / "model.npz")
    recordings.write_csv([EPISODE], folder / "run.csv")
    return folder


@pytest.fixture(autouse=True)
def among_files(files, monkeypatch):
    monkeypatch.chdir(files)


def spoilt(good, key):
    yield from ([[1.0], [1.0, 2.0]], object(), 1j, {1: 2}, "no/such thing")
    if not isinstance(good, np.ndarray):
        yield from (float("nan"), np.ones((2, 2)) / 2)
        return
    yield np.full(good.shape, "x").tolist()
    for value in (np.inf, np.nan) if key not in ANY_NAN else ():
        bad = good.copy()
        bad.flat[-1] = value
        yield bad.tolist()
    if key not in ANY_SIZE:
        yield good[:2] if len(good) > 2 else good[:1]
    elif good.ndim > 1:
        yield np.concatenate([good, good], axis=-1)


@pytest.mark.parametrize("name", CALLS)
def test_lists_give_what_arrays_give_and_no_array_is_kept(name):
    call, *good = CALLS[name]
    arrays = [each.copy() if isinstance(each, np.ndarray) else each for each in good]
    result = call(*arrays)
    before = pickle.dumps(result)
    for each, original in zip(arrays, good, strict=True):
        if isinstance(each, np.ndarray):
            assert np.array_equal(each, original)
            each += 1
    assert pickle.dumps(result) == before
    lists = [each.tolist() if isinstance(each, np.ndarray) else each for each in good]
    with np.printoptions(precision=8, suppress=True):
        assert repr(call(*lists)) == repr(result)


@pytest.mark.parametrize("name", CALLS)
def test_each_bad_argument_is_an_input_error(name):
    call, *good = CALLS[name]
    for place, argument in enumerate(good):
        for bad in spoilt(argument, (name, place)):
            with pytest.raises(InputError):
                call(*good[:place], bad, *good[place + 1 :])
                pytest.fail(f"argument {place} took {bad!r}")


def test_records_keep_copies_of_their_lists():
    given = {"states": X.tolist(), "columns": {"t": "time"}, "paths": ["a"], "force": [1, 2, 3]}
    records = [
        Trajectory(given["states"], U),
        recordings.ReadOptions(given["columns"], msg_path=given["paths"]),
        rod.Wrench(0.1, given["force"]),
    ]
    before = copy.deepcopy(records)
    for each in given.values():
        each.clear()
    assert repr(records) == repr(before)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: advance([20.0], 0.01), "needs 3 finite tensions"),
        (lambda: advance(20.0, 0.0), "needs 3 finite tensions"),
        (lambda: advance(PULLS, 0.01), "batch"),
        (lambda: rod.equilibrium(rod.Rod([ARM, replace(ARM, mass=0.1)]), PULLS), "2 arms"),
        (lambda: rod.simulate(ARM, TIMES[::-1], PULLS, [0.5]), "must not go back"),
        (lambda: recordings.write_csv(EPISODE, "out"), "must be a list"),
        (lambda: Monomials.up_to(60, 8), "too large for memory"),
        (lambda: Monomials.up_to(10**5, 10**5), "too large for memory"),
        (lambda: Monomials(1, [[0] * 10**5]), "too large for memory"),
        (lambda: koopman.fit_edmdc([(X, np.ones((12, 10**5)))], TERMS, True), "GB of memory"),
    ],
)
def test_an_error_names_its_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
