"""On-line learning with eligibility traces (Fairbank 2014, algorithms 2.2 and 3.3).

With `y` the critic's outputs, `W` their weighting and `δ` their one-step error, each step does

    E ← E + (∂y/∂w)ᵀ W        Δw = E δ        E ← E M

where `M` is `λγ` for a value and `λγ (Df/Dx)ᵀ` for a gradient. The weights change between steps,
so the kernel takes one step of all episodes at a time, and the traces live outside it.
"""

import casadi as ca
import numpy as np

from vglgen.compiler.derivatives import pullback
from vglgen.compiler.graph import Dense
from vglgen.compiler.kernel import Kernel
from vglgen.compiler.numbers import Precision
from vglgen.compiler.symbolic import column
from vglgen.learn.descent import finite_sum
from vglgen.learn.optimisers import Optimiser
from vglgen.learn.thesis.rule import Rule
from vglgen.learn.thesis.targets import Targets
from vglgen.learn.thesis.updates import greedy_choice, teach_actor
from vglgen.loop.rollout import Fence, run
from vglgen.loop.system import Episodes, System


class Online:
    def __init__(
        self, system: System, rule: Rule, fence: Fence = None, precision: Precision = "float"
    ) -> None:
        self.rule, self.discount = rule, system.problem.discount if rule.discounted else 1.0
        targets = Targets(system, rule, fence, window=True)
        scan, returns, metric = targets.scan, [], []
        if rule.learns_gradient:
            returns.append(targets.gradients)
            metric += list(np.zeros(system.ns) if rule.metric is None else rule.metric)
        if rule.value_weight:
            returns.append(targets.values)
            metric.append(rule.value_weight)
        self.metric, self.size = np.diag(metric), len(metric)
        estimate, target, _, next_target, _ = (column(*x) for x in zip(*returns, strict=True))
        omega = ca.SX(self.size, self.size)
        if rule.omega:
            _, effect, compliance = greedy_choice(targets)
            omega[: system.ns, : system.ns] = effect @ (effect @ compliance.T).T

        teach_actor(targets)
        scan.record("error", targets.counted(target - estimate))
        scan.record("carried", targets.counted(scan.jacobian(target, next_target).T))
        scan.record("omega", omega)
        scan.result("following", targets.rollout.state)
        scan.result("going", targets.rollout.alive)
        self._factors = self._record_factors(targets, estimate)
        # Threads would cost more than one step takes.
        self.kernel = Kernel(scan, precision, threads=1)

    def __call__(
        self,
        episodes: Episodes,
        weights: np.ndarray,
        optimiser: Optimiser,
        progress: float = 0.0,
        exploration: np.ndarray | None = None,
    ) -> tuple[np.ndarray, int]:
        """Learn along the episodes. Returns the new weights and the count of plant steps."""
        horizon, critic = len(episodes.noise), self.rule.critic.network
        rows, state, steps = np.arange(len(episodes)), episodes.start, 0
        traces = np.zeros((len(rows), critic.end, self.size))
        omega = np.zeros((len(rows), self.size, self.size))
        for t in range(horizon):
            now = Episodes(state, episodes.context[:, rows], episodes.noise[t : t + 1, :, rows])
            noise = {} if exploration is None else {"exploration": exploration[t][:, rows]}
            out = run(self.kernel, now, weights, last=float(t + 1 == horizon), **noise)
            steps += len(rows)

            traces += self._jacobian(out) @ (self.discount**t * (self.metric + omega))
            updates = (traces @ out["error"][0].T[..., None])[..., 0]
            gradient = np.zeros(len(weights))
            gradient[: out["gradients"].shape[1]] = self.discount**t * finite_sum(out["gradients"])
            gradient[: critic.end] = -finite_sum(updates)
            weights = weights + optimiser.step(gradient, progress)

            going = out["going"][0] > 0
            if not going.any():
                break
            carried, omega = (
                out[name][0].T[going].reshape(-1, self.size, self.size)
                for name in ("carried", "omega")
            )
            rows, state, traces = rows[going], out["following"][:, going], traces[going] @ carried
        return weights, steps

    def _record_factors(self, targets: Targets, outputs: ca.SX) -> list[tuple[int, Dense]]:
        """Each output's derivative for a layer is a sum of outer products. Record their factors."""
        factors: list[tuple[int, Dense]] = []
        scan = targets.scan
        graph, layers = scan.graph, self.rule.critic.network.layers
        for k, output in enumerate(scan.nodes(outputs)):
            for update in pullback(graph, [(output, graph.const(1))], [], layers)[1]:
                _, pair, layer = graph.nodes[update]
                items = [item for array in pair for item in graph.items(array)]
                scan.record(f"factors{len(factors)}", scan.symbols(items))
                factors.append((k, layer))
        return factors

    def _jacobian(self, out: dict[str, np.ndarray]) -> np.ndarray:
        """`(∂y/∂w)ᵀ` for each row."""
        rows = out["going"].shape[1]
        jacobian = np.zeros((self.size, rows, self.rule.critic.network.end))
        for i, (k, layer) in enumerate(self._factors):
            both = out[f"factors{i}"][0].T
            y, x = both[:, : layer.outputs], both[:, layer.outputs :]
            product = y[:, :, None] * x[:, None, :]
            jacobian[k, :, layer.offset : layer.bias_offset] += product.reshape(rows, -1)
            if layer.bias:
                jacobian[k, :, layer.bias_offset : layer.end] += y
        return jacobian.transpose(1, 2, 0)
