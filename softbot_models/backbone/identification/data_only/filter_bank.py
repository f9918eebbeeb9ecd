"""Stable linear filters of the inputs: the memory of a model that is fitted from data alone."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg
import scipy.optimize
import scipy.signal

from softbot_models.common import Array

_STAGES = 6
_SLOW = 16  # time constants, for creep
_MAX_RESONANCES = 2


@dataclass(frozen=True)
class FilterBank:
    """For each input: a chain of equal lags, one slow lag, and a resonator for each resonance."""

    step: float  # s
    time_constant: float  # s
    resonances: tuple[tuple[float, float], ...] = ()  # frequency in Hz, damping ratio

    def matrices(self) -> tuple[Array, Array]:
        """Return A and b of one input's filters: z[k+1] = A z[k] + b u[k]."""
        fast, slow, *poles = self._poles()
        blocks = [fast * np.eye(_STAGES) + (1 - fast) * np.eye(_STAGES, k=-1), [[slow]]]
        gains = [1 - fast, *[0.0] * (_STAGES - 1), 1 - slow]
        for pole in poles:
            blocks.append([[pole.real, -pole.imag], [pole.imag, pole.real]])
            gains += [1 - pole.real, -pole.imag]
        return scipy.linalg.block_diag(*blocks), np.array(gains)

    def run(self, inputs: Array) -> Array:
        """Return the states (steps, filters x inputs) before each row, starting at rest."""
        fast, slow, *poles = self._poles()
        chain = [inputs]
        for _ in range(_STAGES):
            chain.append(_lag(chain[-1], fast))
        states = [*chain[1:], _lag(inputs, slow)]
        for pole in poles:
            ringing = _lag(inputs, pole)
            states += [ringing.real, ringing.imag]
        return np.hstack(states)

    def _poles(self) -> list[complex]:
        rates = [-1 / self.time_constant, -1 / (_SLOW * self.time_constant)]
        rates += [2 * np.pi * hertz * (1j - damping) for hertz, damping in self.resonances]  # type: ignore[misc]
        return [np.exp(rate * self.step) for rate in rates]


def _lag(signal: Array, pole: complex) -> Array:
    return scipy.signal.lfilter([0, 1 - pole], [1, -pole], signal - signal[0], axis=0) + signal[0]


def choose_bank(step: float, states: Callable[[FilterBank], Array], tips: Array) -> FilterBank:
    """Return the bank whose ``states`` predict the tips best, linearly and cross-validated."""

    def error(bank: FilterBank) -> float:
        return cross_validated(states(bank), tips)

    def ringing(bank: FilterBank, logs: Sequence[float]) -> FilterBank:
        hertz, damping = np.exp(np.clip(logs, np.log([0.2, 0.01]), np.log([0.25 / step, 0.7])))
        return replace(bank, resonances=(*bank.resonances, (float(hertz), float(damping))))

    constants = [tau for tau in (0.015, 0.03, 0.06, 0.12, 0.25, 0.5, 1.0) if tau >= step]
    bank = min((FilterBank(step, tau) for tau in constants), key=error)
    for _ in range(_MAX_RESONANCES):
        grid = [(f, np.log(0.06)) for f in np.linspace(np.log(0.5), np.log(0.15 / step), 28)]

        def cost(logs: Sequence[float], base: FilterBank = bank) -> float:
            return error(ringing(base, logs))

        start = np.array(min(grid, key=cost))
        simplex = start + np.array([[0, 0], [0.05, 0], [0, -0.5]])
        options = {"maxfev": 25, "initial_simplex": simplex}
        best = scipy.optimize.minimize(cost, start, method="Nelder-Mead", options=options)
        if best.fun > 0.99 * error(bank):
            break
        bank = ringing(bank, best.x)
    return bank


def cross_validated(states: Array, targets: Array) -> float:
    """Return the RMS error of a ridge fit, each fifth predicted from the other four."""
    rows = np.column_stack([states - states.mean(axis=0), np.ones(len(states))])
    folds = list(
        zip(np.array_split(rows, 5), np.array_split(targets - targets.mean(axis=0), 5), strict=True)
    )
    grams = np.array([x.T @ x for x, _ in folds])
    moments = np.array([x.T @ y for x, y in folds])
    others = grams.sum(axis=0) - grams + 1e-4 * len(rows) * np.eye(rows.shape[1])
    weights = np.linalg.solve(others, moments.sum(axis=0) - moments)
    squares = sum(((x @ w - y) ** 2).sum() for (x, y), w in zip(folds, weights, strict=True))
    return float(np.sqrt(squares / len(rows)))
