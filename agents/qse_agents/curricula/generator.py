"""A generator of hard states, and the discriminator that keeps them within their family."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from qse_agents.policies.network import mlp

_BATCH, _RATE = 128, 3e-3


def _mlp(n_in: int, n_out: int) -> nn.Sequential:
    return mlp(n_in, 64, n_out, nn.SiLU)


def _descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()


class StateGenerator(nn.Module):
    """Weighs each draw from `family[N, 2^n]` and turns its qubits, at first not at all.

    It maximises the regret that a critic predicts, less `closeness` times the discriminator's log
    odds. Those estimate the log of the density ratio, so the optimum is the family tilted by
    exp(regret / closeness), which has no state that the family lacks.
    """

    def __init__(self, family: np.ndarray, closeness: float) -> None:
        super().__init__()
        self.family, self.closeness = torch.as_tensor(family, dtype=torch.complex64), closeness
        size = family.shape[1]
        self.n_qubits = size.bit_length() - 1
        self.centre = torch.linalg.svd(self.family, full_matrices=False).Vh[0]
        self.generator = _mlp(2 * size + self.n_qubits, 3 * self.n_qubits + 1)
        self.discriminator, self.critic = _mlp(2 * size, 1), _mlp(2 * size, 1)

    def _features(self, states: Tensor) -> Tensor:
        """The amplitudes, with the global phase set by the overlap with the family's centre."""
        phase = torch.sgn(states @ self.centre.conj() + 1e-12)
        aligned = torch.view_as_real(states * phase.conj()[:, None])
        return aligned.flatten(1) * len(self.centre) ** 0.5

    def _draw(self, count: int) -> Tensor:
        return self.family[torch.randint(len(self.family), (count,))]

    def forward(self, count: int) -> tuple[Tensor, Tensor]:
        """`count` states, and their weights, which sum to 1."""
        states, noise = self._draw(count), torch.randn(count, self.n_qubits)
        out = self.generator(torch.cat([self._features(states), noise], 1))
        for qubit, vector in enumerate(out[:, 1:].split(3, 1)):
            x, y, z = vector.T / 4
            gate = torch.stack([1 - 1j * z, -y - 1j * x, y - 1j * x, 1 + 1j * z], 1)
            gate = gate / (1 + x**2 + y**2 + z**2).sqrt()[:, None]
            states = (gate.view(-1, 1, 2, 2) @ states.view(count, -1, 2, 2**qubit)).flatten(1)
        return states, (2 * out[:, 0].tanh()).softmax(0)

    @torch.no_grad()
    def propose(self, count: int) -> np.ndarray:
        """[count, 2^n] states."""
        states, weights = self(4 * count)
        chosen = states[torch.multinomial(weights, count, replacement=True)].numpy().astype(complex)
        return chosen / np.linalg.norm(chosen, axis=1, keepdims=True)

    def fit(self, states: Tensor, regrets: Tensor, steps: int) -> float:
        """Learn from measured `regrets[N]`; return how often the discriminator is right."""
        optimiser = torch.optim.AdamW(self.critic.parameters(), _RATE, weight_decay=1)
        seen, wanted = self._features(states.to(torch.complex64)), regrets - regrets.mean()
        for _ in range(steps):
            _descend(optimiser, (self.critic(seen)[:, 0] - wanted).square().mean())
        forger = torch.optim.Adam(self.generator.parameters(), _RATE / 6, (0.5, 0.9))
        judge = torch.optim.Adam(self.discriminator.parameters(), _RATE, (0.5, 0.9))
        for _ in range(steps):
            made, weights = self(_BATCH)
            features = self._features(made)
            fake = self.discriminator(features.detach())[:, 0]
            real = self.discriminator(self._features(self._draw(_BATCH)))
            _descend(judge, weights.detach() @ softplus(-fake) + softplus(real).mean())
            worth = self.critic(features) - self.closeness * self.discriminator(features)
            _descend(forger, -weights @ worth[:, 0])
        return float(weights.detach() @ (fake > 0).float() + (real <= 0).float().mean()) / 2
