"""What every force element must do, and that a new kind needs only its entry in the list."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from support import tip_rms

from softbot_models import differences
from softbot_models.backbone import CorrectedStream, load_model, save_model
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.rod import rod_model
from softbot_models.backbone.dynamics.split import SplitDynamics
from softbot_models.backbone.identification import fit_model
from softbot_models.backbone.identification.koopman_terms.split import fit_known_term
from softbot_models.backbone.identification.tuning.disturbances import with_disturbances
from softbot_models.common import InputError
from softbot_models.parameters import Parameter
from softbot_models.recordings import Episode
from softbot_models.rod import Rod, Wrench, load_arm, save_arm
from softbot_models.rod.elements import ELEMENTS, Creep, ForceElement, Hysteresis, Plate
from softbot_models.rod.integrator import Integrator
from softbot_models.rod.loaded_shape import loaded_shape


@dataclass(frozen=True)
class Relaxing(ForceElement):
    """f = -share K z, with z' = q' - z / time."""

    share: float
    time: float

    key = "relaxing"
    state_rows = 1

    def parameters(self):
        return (Parameter("share", 1.0, logarithmic=True),)

    def table(self, mesh, elastic):
        return np.append(self.share * elastic, self.time)

    def energy(self, mesh, elastic, q, state):
        return 0.5 * self.share * (state @ elastic * state).sum(axis=-1)

    def scratch_size(self, size):
        return 1

    @staticmethod
    def add_force(values, before, after, motion, out):
        size, spent = len(before), motion.elapsed / values[-1] + 1e-12
        after[size] = -np.expm1(-spent) / spent
        for i in range(size):
            after[i] = np.exp(-spent) * before[i] + after[size] * (motion.q[i] - motion.start[i])
        for i in range(size):
            for k in range(size):
                out[i] -= values[i * size + k] * after[k]
        return False

    @staticmethod
    def add_stiffness(values, before, after, motion, out):
        size = len(before)
        for i in range(size):
            for k in range(size):
                out[i, k] += after[size] * values[i * size + k]
        return False


#: One of each kind, which acts at the state that ``bent`` gives.
EXAMPLES = {
    Creep: Creep(0.5, 0.3),
    Hysteresis: Hysteresis(0.5, 0.6),
    Plate: Plate((0, 0, -1), -0.49, 50.0),
    Relaxing: Relaxing(0.5, 0.3),
}
PLAIN = load_arm()
CAPTURE = Capture(PLAIN.even_arc_lengths(3), np.zeros((3, 3)))
TIMES = np.arange(250) / 100
TENSIONS = 8 * np.clip(5 * np.sin(np.outer(TIMES, [2.0, 3.1, 0.0])), 0, 1)


@pytest.fixture(autouse=True)
def entry():
    ELEMENTS.append(Relaxing)
    yield
    ELEMENTS.remove(Relaxing)


def rod_with(element):
    if element.key:
        return Rod(replace(PLAIN, elements=[element]), shapes=3)
    return Rod(PLAIN, shapes=3, plate=element)


def bent(rod):
    state = np.random.default_rng(0).normal(0, 0.1, rod.layout.size)
    state[rod.layout.rates] = state[rod.layout.inputs] = 0.0
    return state


def model_of(*elements):
    arm = replace(PLAIN, elements=elements)
    return rod_model(arm, CAPTURE, arm.input_range, np.eye(3), {}, 0.01, 3)


def split_of(model):
    shapes = model.system.strains(model.system.rest(TENSIONS[::25]))
    passive = fit_known_term(model.system.rod, shapes, 3, np.random.default_rng(0))
    return replace(model, system=SplitDynamics(model.arm, 0.01, 3, passive=passive))


def recording(model):
    return Episode.from_rows(TIMES, TENSIONS, model.predict(TIMES, TENSIONS))


@pytest.mark.parametrize("kind", [*ELEMENTS, Relaxing])
@pytest.mark.parametrize("elapsed", [0.0, 0.05, np.inf])
def test_an_elements_stiffness_is_the_derivative_of_its_force(kind, elapsed):
    rod = rod_with(EXAMPLES[kind])
    start = bent(rod)

    def terms(q):
        return rod.terms(np.append(q, start[rod.size :]), start, elapsed)

    q = 1.1 * start[: rod.size]
    found = differences.jacobian(lambda rows: np.array([terms(r).force for r in rows]), q, 1, True)
    assert terms(q).stiffness == pytest.approx(-found, abs=1e-5 * np.abs(found).max())


@pytest.mark.parametrize("kind", [*ELEMENTS, Relaxing])
def test_an_element_gives_back_no_more_work_than_its_energy_falls(kind):
    rod, plain = rod_with(EXAMPLES[kind]), Rod(PLAIN, shapes=3)
    states = Integrator(rod).run(bent(rod), np.zeros((300, 3)), 1e-4)[100:]
    forces = np.array(
        [rod.terms(x, x, 0.0).force - plain.terms(x[: plain.layout.size]).force for x in states]
    )
    work = (0.5 * (forces[1:] + forces[:-1]) * np.diff(states[:, : rod.size], axis=0)).sum(axis=1)
    energy = rod.potential_energy(states) - plain.potential_energy(states[:, : plain.layout.size])
    lost, scale = -np.diff(energy) - work, np.abs(work).max()
    assert scale > 0 and energy.min() >= -1e-15 and lost.min() > -0.01 * scale
    assert EXAMPLES[kind].state_rows or lost.max() < 0.01 * scale


def test_a_new_element_is_simulated_by_the_rod_and_by_the_split():
    model = model_of(EXAMPLES[Relaxing])
    run = model.predict(TIMES, TENSIONS)
    assert tip_rms(run, model_of().predict(TIMES, TENSIONS)) > 5
    assert tip_rms(run, split_of(model).predict(TIMES, TENSIONS)) < 1
    lasting = model_of(Relaxing(0.5, 1e9)).predict(TIMES, TENSIONS)
    arm = replace(PLAIN, youngs_modulus=1.5 * PLAIN.youngs_modulus)
    arm = replace(arm, shear_modulus=1.5 * arm.shear_modulus, gravity=(0, 0, 0))
    weightless = replace(PLAIN, gravity=(0, 0, 0), elements=[Relaxing(0.5, 1e9)])
    runs = [replace(model, arm=each).predict(TIMES, TENSIONS) for each in (arm, weightless)]
    assert tip_rms(*runs) < 0.01 < tip_rms(run, lasting)


def test_its_state_relaxes_at_rest_and_counts_in_the_bound_on_energy():
    model, plain, held = model_of(EXAMPLES[Relaxing]), model_of(), TENSIONS[40]
    own = model.system.layout["elements[0]"]
    state = model.run(TIMES[:41], TENSIONS[:41])[0][-1]
    settled, rest = model.system.settle(state, held[None])[0], plain.system.rest(held[None])[0]
    assert state[own].any() and np.delete(settled, own) == pytest.approx(rest, abs=1e-6)
    assert not settled[own].any()
    assert model.energy.free_energy(state, held) > plain.energy.free_energy(
        np.delete(state, own), held
    )
    push, places = [Wrench(0.5, (0.1, 0, 0))], np.array([0.5])
    shapes = [
        loaded_shape(rod, x[: rod.layout.size], held, push, places).positions
        for rod, x in ((model.system.rod, state), (plain.system.rod, rest))
    ]
    assert shapes[0] == pytest.approx(shapes[1], abs=1e-6)


def test_a_replay_gives_the_derivative_in_its_values():
    rods = [rod_with(Relaxing(0.5, 0.3 + change)) for change in (0.0, 1e-4)]
    steppers = [Integrator(rod, 0.01, 2, 1e-11) for rod in rods]
    start, inputs = steppers[0].rest(TENSIONS[0]), TENSIONS[:60]
    tape = steppers[0].record(start, inputs, 0.01)
    replayed = np.diff([each.replay(tape, start, inputs)[1:] for each in steppers], axis=0)
    solved = np.diff([each.run(start, inputs, 0.01) for each in steppers], axis=0)
    assert np.linalg.norm(replayed - solved) < 0.01 * np.linalg.norm(solved)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_it_is_fitted():
    drawing = replace(PLAIN, elements=[Relaxing(0.2, 0.3)])
    model = fit_model([recording(model_of(EXAMPLES[Relaxing]))], drawing, method="rod")
    assert model.arm.elements[0].share == pytest.approx(0.5, rel=0.2)


def test_it_is_filtered():
    true = recording(model_of(Relaxing(0.7, 0.3)))
    model = with_disturbances(split_of(model_of(EXAMPLES[Relaxing])), [true])
    stream, seen = CorrectedStream(model, 0, TENSIONS[0]), []
    for step in range(1, len(TIMES)):
        stream.observe(step * 10_000_000, true.markers[step])
        seen.append(model.markers(stream.push(step * 10_000_000, TENSIONS[step])))
    free = tip_rms(model.predict(TIMES, TENSIONS), true.markers)
    assert tip_rms(np.array(seen), true.markers[1:]) < 0.3 * free


def test_it_is_kept_in_files_and_an_unlisted_kind_is_refused(tmp_path):
    model = model_of(EXAMPLES[Relaxing])
    save_arm(model.arm, tmp_path / "arm.yaml")
    save_model(model, tmp_path / "model.npz")
    assert "relaxing:" in (tmp_path / "arm.yaml").read_text()
    assert load_arm(tmp_path / "arm.yaml") == load_model(tmp_path / "model.npz").arm == model.arm
    with pytest.raises(InputError, match="cannot be a part of an arm"):
        replace(PLAIN, elements=[EXAMPLES[Plate]])


def test_creep_is_the_maxwell_branch():
    runs = [model_of(EXAMPLES[kind]).predict(TIMES, TENSIONS) for kind in (Creep, Relaxing)]
    assert tip_rms(*runs) < 1e-3


def test_hysteresis_leaves_a_loop_that_is_worth_share_times_reach():
    arm = replace(PLAIN, gravity=(0, 0, 0), elements=[Hysteresis(0.2, 0.1)])
    rod = Rod(arm, shapes=3)
    pulls = np.outer([0, 10, 20, 10], [1.0, 0, 0])
    up, _, down = Integrator(rod).settle(Integrator(rod).rest(pulls[0]), pulls[1:])[:, : rod.size]
    assert np.linalg.norm(down - up) / np.sqrt(rod.length) == pytest.approx(0.04, rel=0.05)


@pytest.mark.parametrize("split", [False, True])
def test_an_arm_with_creep_and_hysteresis_comes_to_a_rest_that_has_no_free_energy(split):
    rod = model_of(Creep(0.1, 0.3), Hysteresis(0.5, 0.3))
    model, held = split_of(rod) if split else rod, TENSIONS[-1]
    assert tip_rms(model.predict(TIMES, TENSIONS), rod.predict(TIMES, TENSIONS)) < 1
    inputs = np.vstack([TENSIONS, np.tile(held, (2500, 1))])
    state = model.run(np.arange(len(inputs)) / 100, inputs)[0][-1]
    assert np.abs(state[model.system.layout.rates]).max() < 1e-4
    assert model.energy.free_energy(state, held) < 1e-8
    settled = model.system.settle(state, held[None])[0]
    assert model.markers(settled) == pytest.approx(model.markers(state), abs=1e-5)
    assert not model.system.frictionless.has_friction
