"""The transitions of a linear MDP, kept as factors."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from exactrl.arrays import Bools, Floats, Ints, Sparse, frozen
from exactrl.jit import kernel
from exactrl.mdp.levels import Levels
from exactrl.mdp.sampling import AliasTable, LowRankSampler, MixedSampler, Sampler
from exactrl.mdp.transitions.interface import Transitions, two_sum
from exactrl.mdp.transitions.sparse import SparseTransitions


@dataclass(frozen=True, eq=False, repr=False)
class LowRankTransitions(Transitions):
    """`features` times `mu`, mixed with a share `residual_weight` of `residual`.

    One factor has the action: `P(t | s, a)` is `features[s] @ mu[:, a, t]`, or else `features[s, a] @ mu[:, t]`.
    """

    features: Floats
    mu: Floats
    residual: SparseTransitions | None = None
    residual_weight: float = 0.0

    @property
    def size(self) -> int:
        return max(self.mu.size, self.features.size)

    @property
    def by_pair(self) -> bool:
        """Whether the features are those of the state and the action."""
        return self.features.ndim == 3

    @property
    def hubs(self) -> Floats:
        """The rows of `mu`, `(d * A, S)` or `(d, S)`. A step draws one of them, and the next state from that."""
        return self.mu.reshape(-1, self.n_states)

    def from_hubs(self, values: Floats) -> Floats:
        """The expected value of the hub that is drawn, `(S, A)`."""
        by_factor = values.reshape(self.mu.shape[:-1])
        return (self.features.reshape(-1, len(self.mu)) @ by_factor).reshape(self.n_states, self.n_actions)

    def to_hubs(self, flow: Floats) -> Floats:
        """The mass that the pairs send through each hub."""
        return np.tensordot(flow, self.features, axes=2) if self.by_pair else (self.features.T @ flow).ravel()

    def hub_chances(self, policy: Floats, states: slice) -> Floats:
        """A column for each of `states`, with the chance that `policy` draws each hub there."""
        if self.by_pair:
            return np.einsum("sa,saj->js", policy[states], self.features[states])
        # With the states along the last axis, NumPy's inner loop is long.
        return (self.features[states].T.copy()[:, None] * policy[states].T.copy()).reshape(len(self.hubs), -1)

    def expect(self, values: Floats) -> Floats:
        means = self.mu @ values
        expected = self.from_hubs(means) if values.ndim == 1 else np.tensordot(self.features, means, axes=1)
        return expected if self.residual is None else self._mix(expected, self.residual.expect(values))

    def expect_between(self, sources: slice | Ints, successors: slice | Ints, values: Floats) -> Floats:
        expected = np.tensordot(self.features[sources], self.mu[..., successors] @ values, axes=1)
        if self.residual is None:
            return expected
        return self._mix(expected, self.residual.expect_between(sources, successors, values))

    def push(self, flow: Floats) -> Floats:
        pushed = np.tensordot(self.to_hubs(flow), self.hubs, axes=1)
        return pushed if self.residual is None else self._mix(pushed, self.residual.push(flow))

    def squared_norms(self) -> Floats:
        by_action = self._by_action()
        norms = np.stack([(phi @ (mu @ mu.T) * phi).sum(axis=1) for phi, mu in by_action], axis=1)
        if self.residual is None:
            return norms
        share, residual = self.residual_weight, self.residual.to_sparse()
        overlap = [((residual[a :: self.n_actions] @ mu.T) * phi).sum(axis=1) for a, (phi, mu) in enumerate(by_action)]
        mixed = 2 * (1 - share) * np.transpose(overlap) + share * self.residual.squared_norms()
        return (1 - share) ** 2 * norms + share * mixed

    def to_dense(self) -> Floats:
        dense = np.tensordot(self.features, self.mu, axes=1)
        return dense if self.residual is None else self._mix(dense, self.residual.to_dense())

    def sampler(self, rewards: Floats, transition_rewards: Floats | None = None) -> Sampler:
        factors, successors = map(AliasTable.from_dense, (self.features.reshape(-1, len(self.mu)), self.hubs))
        low_rank = LowRankSampler(2, self.n_actions, self.by_pair, factors, successors, frozen(rewards.ravel()))
        if self.residual is None:
            return low_rank
        return MixedSampler(3, self.residual_weight, self.residual.sampler(rewards), low_rank)

    def content(self) -> dict[str, Any]:
        factors = {"low_rank": {"features": self.features, "mu": self.mu}}
        if self.residual is None:
            return factors
        return {**factors, "residual": self.residual.entries()._asdict(), "residual_weight": self.residual_weight}

    def require_fit(self, levels: Levels | None, terminal: Bools) -> None:
        if terminal.any():  # factors cannot be edited row by row
            raise ValueError("a low-rank model has no levels or terminal states but those that with_horizon gives it")

    def absorbing(self) -> Bools:
        features, mu = self._with_action_axes()
        possible = mu > 0
        targets = np.where(possible.sum(axis=2) == 1, possible.argmax(axis=2), -1)
        stays = np.arange(self.n_states)[:, None, None] == targets.T
        absorbing = (stays | (features == 0)).all(axis=(1, 2)) | (self.residual_weight == 1)
        return absorbing & self.residual.absorbing() if self.residual and self.residual_weight else absorbing

    def drift(self, values: Floats, origins: Floats) -> tuple[Floats, Floats]:
        means, sizes = np.empty((self.n_states, self.n_actions)), np.empty((self.n_states, self.n_actions))
        _drift(*self._with_action_axes(), (self.mu @ values).reshape(len(self.mu), -1), values, origins, means, sizes)
        if self.residual is None:
            return means, sizes
        residual_means, residual_sizes = self.residual.drift(values, origins)
        return self._mix(means, residual_means), self._mix(sizes, residual_sizes)

    def graph(self, taken: Bools) -> Sparse:
        from scipy.sparse import block_array, csr_array

        drawn = (self._with_action_axes()[0] > 0).swapaxes(1, 2) & taken[:, None] & (self.residual_weight < 1)
        entering = drawn.any(axis=2) if self.by_pair else drawn
        direct = self.residual.graph(taken) if self.residual and self.residual_weight else None
        blocks: Any = [[direct, csr_array(entering.reshape(self.n_states, -1))], [csr_array(self.hubs > 0), None]]
        return block_array(blocks, format="csr", dtype=np.float64)

    def chain(self, policy: Floats, states: Bools) -> Floats:
        chain = np.zeros((states.sum(), states.sum()))
        for chances, (phi, mu) in zip(policy[states].T, self._by_action(), strict=True):
            chain += chances[:, None] * (phi[states] @ mu[:, states])
        return chain if self.residual is None else self._mix(chain, self.residual.chain(policy, states))

    def _with_action_axes(self) -> tuple[Floats, Floats]:
        """`(S, A, d)` and `(d, A, S)`, but that one of them has length 1 in place of A."""
        dim = len(self.mu)
        return self.features.reshape(self.n_states, -1, dim), self.mu.reshape(dim, -1, self.n_states)

    def _by_action(self) -> list[tuple[Floats, Floats]]:
        """The factors `(S, d)` and `(d, S)` of each action."""
        if self.by_pair:
            return [(phi, self.mu) for phi in self.features.swapaxes(0, 1)]
        return [(self.features, mu) for mu in self.mu.swapaxes(0, 1)]

    def _mix(self, low_rank: Floats, residual: Floats) -> Floats:
        return (1 - self.residual_weight) * low_rank + self.residual_weight * residual


@kernel
def _drift(
    features: Floats, mu: Floats, centres: Floats, values: Floats, origins: Floats, means: Floats, sizes: Floats
) -> None:
    """`centres` is `mu @ values`, roughly. The mean under each row of `mu` is held as a centre and a small offset."""
    dim, n_measures, n_states = mu.shape
    offsets, spreads = np.empty((dim, n_measures)), np.empty((dim, n_measures))
    for factor in range(dim):
        for action in range(n_measures):
            total = lost = size = 0.0
            for state in range(n_states):
                term = mu[factor, action, state] * (values[state] - centres[factor, action])
                total, lost = two_sum(total, lost, term)
                size += abs(term)
            offsets[factor, action], spreads[factor, action] = total + lost, size
    for state in range(n_states):
        for action in range(means.shape[1]):
            row, measure = (action, 0) if n_measures == 1 else (0, action)
            total = lost = size = 0.0
            for factor in range(dim):
                difference = centres[factor, measure] - origins[state] + offsets[factor, measure]
                total, lost = two_sum(total, lost, features[state, row, factor] * difference)
                size += features[state, row, factor] * (abs(difference) + spreads[factor, measure])
            means[state, action], sizes[state, action] = total + lost, size
