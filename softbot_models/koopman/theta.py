"""The lifted vector of EDMD with control, as rows of a ``Lift``."""

from __future__ import annotations

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.koopman.dictionaries import Monomials
from softbot_models.koopman.memory import check_memory
from softbot_models.koopman.system import Lift, LiftedSystem


class Theta:
    """Theta = [phi(x); u]. A bilinear one goes on with u_i phi(x) for each input.

    Those products leave out the constant of phi, since u_i is there already.

    Args:
        dictionary: phi, which holds each state itself.
        input_count: The length of u.
        bilinear: Whether to add the products.
    """

    def __init__(self, dictionary: Monomials, input_count: int, bilinear: bool) -> None:
        size, terms = dictionary.variables, dictionary.terms
        if terms[1 : 1 + size] != [(index,) for index in range(size)]:
            raise InputError("the dictionary must hold each state itself, for it to be read out")
        linear = size + input_count + 1  # the lift's features begin with [x; u; 1]
        factors = range(size, linear - 1 if bilinear else size)
        products = [(*term, factor) for factor in factors for term in terms[1:]]
        monomials = Monomials(factors.stop, terms + products) if products else dictionary
        self._lift = Lift(np.eye(monomials.variables, linear), monomials)
        self._state_size = size
        row = {term: linear + index for index, term in enumerate(monomials.terms)}
        self._rows = np.array(
            [*(row[t] for t in terms), *range(size, linear - 1), *(row[t] for t in products)]
        )
        self.size = len(self._rows)

    def __call__(self, states: Array, inputs: Array) -> Array:
        """Return Theta (size, samples) for rows of states and inputs."""
        if states.shape[1] != self._state_size:
            raise InputError(
                f"the dictionary takes {self._state_size} states, got {states.shape[1]}"
            )
        return self._lift.many(states, inputs)[0][self._rows]

    def rates(self, states: Array, inputs: Array, state_rates: Array) -> Array:
        """Return d(Theta)/dt (size, samples) for rows of x, of a held u, and of dx/dt."""
        monomials, count = self._lift.dictionary, self._lift.dictionary.variables
        linear = np.pad(state_rates.T, ((0, inputs.shape[1] + 1), (0, 0)))
        phi = monomials.derivative(np.hstack([states, inputs]).T[:count], linear[:count])
        return np.vstack([linear, phi])[self._rows]

    def system(self, matrix: Array, samples: int = 1) -> LiftedSystem:
        """Return the system whose next state is read out of phi(x[k+1]) = matrix Theta.

        Args:
            matrix: (rows of phi, size).
            samples: How many samples it is to step at once; too many for memory are refused.
        """
        check_memory(self.size, samples, 2 * self._lift.size * samples)
        operator = np.zeros((self._state_size, self._lift.size))
        operator[:, self._rows] = matrix[1 : 1 + self._state_size]
        return LiftedSystem(operator, self._lift)
