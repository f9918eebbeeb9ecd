"""The elastica's surrogate: its error, the forms that it was chosen from, and its speed."""

import sys

import numpy as np
from common import alternate, show
from numpy.polynomial import chebyshev
from scipy.integrate import solve_bvp

from softbot_models.deflection import deflect, elastica
from softbot_models.deflection.surrogate import ElasticaSurrogate, training_loads

STATIONS = np.linspace(0, 1, 21)
RNG = np.random.default_rng(2026)
SURROGATE = ElasticaSurrogate(STATIONS)
AT_WALL, AT_END = np.diag([1.0, 0, 1, 1]), np.diag([0.0, 1, 0, 0])  # what is zero there


def exact_tip(tip, uniform):
    return elastica.curves(tip, uniform, np.ones(1)).deflection[:, 0]


def accuracy():
    sizes = np.hstack([10 ** RNG.uniform(-6, 1, (2, 5000)), RNG.uniform(0, 10, (2, 5000))])
    tip, uniform = sizes * RNG.choice([-1, 1], sizes.shape)
    true = exact_tip(tip, uniform)
    larger = np.maximum(exact_tip(sizes[0], 0 * tip), exact_tip(0 * tip, sizes[1]))
    scale = np.where(tip * uniform < 0, larger, np.abs(true))
    guesses = {
        "quintic on each unit square (shipped)": SURROGATE.many(tip, uniform).deflection[:, -1]
    }
    loads = training_loads().reshape(-1, 2)[::3]
    loads = np.vstack([loads, -loads])
    values = exact_tip(*loads.T)
    for degree in (11, 21, 31):
        odd = np.flatnonzero(np.add.outer(*[np.arange(degree + 1)] * 2).ravel() % 2)
        basis = [
            chebyshev.chebvander2d(*(x / 10.5), [degree] * 2)[:, odd]
            for x in (loads.T, np.array([tip, uniform]))
        ]
        guesses[f"one polynomial of {len(odd)} terms"] = (
            basis[1] @ np.linalg.lstsq(basis[0], values, rcond=None)[0]
        )
    rows = [
        (name, f"{(np.abs(guess - true) / scale).max():.1e}") for name, guess in guesses.items()
    ]
    show("Worst relative tip error on 10,000 fresh loads", rows)


def peer(tip, uniform, tolerance, nodes):
    """Return the tip's deflection by `solve_bvp`, with exact Jacobians and a guess near the curve.

    The state is the angle, its rate, x and w.
    """

    def rates(s, y):
        cosine = np.cos(y[0])
        return np.array([y[1], -(tip + uniform * (1 - s)) * cosine, cosine, np.sin(y[0])])

    def jacobian(s, y):
        result, sine = np.zeros((4, 4, len(s))), np.sin(y[0])
        result[0, 1] = 1
        result[1:, 0] = (tip + uniform * (1 - s)) * sine, -sine, np.cos(y[0])
        return result

    mesh = np.linspace(0, 1, nodes)
    angle, guess = np.arctan(tip / 2 + uniform / 6), np.zeros((4, nodes))
    guess[:2] = angle * mesh * (2 - mesh), 2 * angle * (1 - mesh)
    solution = solve_bvp(
        rates,
        lambda wall, end: AT_WALL @ wall + AT_END @ end,
        mesh,
        guess,
        fun_jac=jacobian,
        bc_jac=lambda wall, end: (AT_WALL, AT_END),
        tol=tolerance,
    )
    return solution.sol(STATIONS)[3, -1]


def fastest_peer(cases, true):
    """Return the error, tolerance and nodes of the fastest setting within our promise of 1e-4."""
    found = []
    for nodes in (6, 11, 21):
        for tolerance in (1.0, 0.3, 0.1, 0.03, 1e-2, 3e-3, 1e-3, 1e-4):
            error = np.abs([peer(*case, tolerance, nodes) for case in cases] / true - 1).max()
            if error < 1e-4:
                found.append((error, tolerance, nodes))
                break
    calls = [lambda s=each[1:]: [peer(*case, *s) for case in cases] for each in found]
    return found[alternate(*calls, rounds=3).argmin()]


def speed():
    batch = RNG.uniform(0, 10, (2, 1000))
    cases, true = batch.T[:40].tolist(), exact_tip(*batch[:, :40])
    ours = np.abs(SURROGATE.many(*batch[:, :40]).deflection[:, -1] / true - 1).max()
    error, tolerance, nodes = fastest_peer(cases, true)

    def singly(*forms):
        """Return a timed call of `deflect` for each case, with its four numbers in these forms."""
        queries = [[f(x) for f, x in zip(forms, (1.0, 1.0, *c), strict=True)] for c in cases * 25]
        return lambda: [deflect(*query) for query in queries], len(queries)

    calls = {
        f"solve_bvp, {nodes} nodes, tol={tolerance:g}, error {error:.0e}": (
            lambda: [peer(*c, tolerance, nodes) for c in cases],
            40,
        ),
        f"surrogate, one query, error {ours:.0e}": (
            lambda: [SURROGATE.one(*c) for c in cases * 25],
            1000,
        ),
        "surrogate, a case in 1,000": (lambda: [SURROGATE.many(*batch) for _ in range(10)], 10_000),
        "deflect, floats": singly(*[float] * 4),
        "deflect, lists of one float": singly(*[lambda x: [x]] * 4),
        "deflect, an int among floats": singly(int, float, float, float),
        "deflect, numpy scalars": singly(*[np.float64] * 4),
        "deflect, numpy arrays of one": singly(*[np.atleast_1d] * 4),
        "deflect, floats with stations given": (
            lambda: [deflect(1.0, 1.0, *c, STATIONS) for c in cases * 25],
            1000,
        ),
        "deflect, a list of two loads": (
            lambda: [deflect(1.0, 1.0, c, 1.0) for c in cases * 25],
            1000,
        ),
        "deflect, a case in 1,000": (
            lambda: [deflect(1.0, 1.0, *batch) for _ in range(10)],
            10_000,
        ),
        "our exact solver, one query": (
            lambda: [elastica.curves(*c[:, None], STATIONS) for c in batch.T[:40]],
            40,
        ),
        "our exact solver, a case in 1,000": (lambda: elastica.curves(*batch, STATIONS), 1000),
    }
    times = alternate(*(call for call, _ in calls.values())) / [
        count for _, count in calls.values()
    ]
    rows = [
        (name, f"{1e6 * t:.2f} us", f"{times[0] / t:.0f} x")
        for name, t in zip(calls, times, strict=True)
    ]
    show("A curve of 21 stations: time, and speed beside solve_bvp", rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("accuracy", "speed"):
        globals()[part]()
