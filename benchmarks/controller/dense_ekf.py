"""The textbook extended Kalman filter in C, for a model with sensors.

It estimates what vglgen's filter does, with the same integrator and noise, and has no guards. Its
`casadi_step` goes from the estimate and its covariance, and the readings and memory, to the next.
"""

import casadi as ca
import numpy as np

from benchmarks.controller.casadi_c import step_source
from vglgen.loop.system import System

_LOOPS = """
#define N {n}
#define M {m}
#define EACH(i, count) for (int i = 0; i < count; i++)
#define PRODUCT(c, rows, columns, inner, start, term) \\
    EACH(i, rows) EACH(j, columns) {{ float s = start; EACH(k, inner) s += term; c[i][j] = s; }}
static const float Q[N * N] = {{{q}}}, R[M] = {{{r}}};

int casadi_step(const float *kept, const float *given, float *next) {{
    struct {{ float x[N], F[N][N], surprise[M], H[M][N]; }} m;
    const float (*P)[N] = (const void *)(kept + N);
    float (*after)[N] = (void *)(next + N), FP[N][N], W[N][N], HW[M][N], S[M][M], K[M][N];
    casadi_model(kept, given, (float *)&m);
    PRODUCT(FP, N, N, N, 0, m.F[i][k] * P[k][j])
    PRODUCT(W, N, N, N, Q[i * N + j], FP[i][k] * m.F[j][k])
    PRODUCT(HW, M, N, N, 0, m.H[i][k] * W[k][j])
    PRODUCT(S, M, M, N, i == j ? R[i] : 0, HW[i][k] * m.H[j][k])
    EACH(i, M) EACH(j, N) K[i][j] = HW[i][j];
    EACH(k, M) {{ /* Gauss-Jordan leaves the transposed gain in K. */
        const float inverse = 1 / S[k][k];
        for (int j = k + 1; j < M; j++) S[k][j] *= inverse;
        EACH(j, N) K[k][j] *= inverse;
        EACH(i, M) if (i != k) {{
            for (int j = k + 1; j < M; j++) S[i][j] -= S[i][k] * S[k][j];
            EACH(j, N) K[i][j] -= S[i][k] * K[k][j];
        }}
    }}
    EACH(i, N) {{ float s = m.x[i]; EACH(k, M) s += K[k][i] * m.surprise[k]; next[i] = s; }}
    PRODUCT(after, N, N, M, W[i][j], -K[k][i] * HW[k][j])
    return 0;
}}
"""


class DenseFilter:
    def __init__(self, system: System) -> None:
        problem, design, nx = system.problem, system.problem.filter, system.nx
        n, m = len(design.sizes), len(problem.sensors)
        z, self.covariance = ca.SX.sym("z", n), ca.SX.sym("covariance", n, n)
        y, memory = ca.SX.sym("y", m), ca.SX.sym("memory", system.ns - nx)
        self.kept, self.given = ca.vertcat(z, ca.vec(self.covariance)), ca.vertcat(y, memory)
        s, (context, quiet) = ca.vertcat(z[:nx], memory), system.nominal(z[nx:, 0])
        moved = system.advance(s, memory[: system.nu], context, quiet)[0][:nx]
        self.moved = ca.vertcat(moved, z[nx:, 0])
        readings = problem("measurements", **system.signals(s, context))
        self.f = ca.jacobian(self.moved, z)
        readings, self.h = ca.substitute([readings, ca.jacobian(readings, z)], [z], [self.moved])
        self.surprise = y - readings
        for i, period in enumerate(sensor.period for sensor in problem.sensors):
            if period:
                self.surprise[i] -= period * ca.floor(self.surprise[i] * (1 / period) + 0.5)
        noise = np.reshape(design.noise, (n, -1))
        self.q, self.r = noise @ noise.T, np.array(design.variances)

    def looped(self) -> bytes:
        """CasADi's C for the model and its Jacobians, and plain loops over dense matrices."""
        parts = self.moved, ca.vec(self.f.T), self.surprise, ca.vec(self.h.T)
        model = step_source(self.kept, self.given, ca.densify(ca.vertcat(*parts)))
        q, r = (", ".join(f"{v:.9e}f" for v in values.ravel()) for values in (self.q, self.r))
        loops = _LOOPS.format(n=len(self.q), m=len(self.r), q=q, r=r)
        return model.replace(b"casadi_step", b"casadi_model") + loops.encode()

    def expanded(self) -> bytes:
        """All of it as one `SX` function: no loop, and no work on a Jacobian's zeros and ones."""
        wider = self.f @ self.covariance @ self.f.T + ca.sparsify(ca.DM(self.q))
        seen = self.h @ wider
        gain = ca.solve(seen @ self.h.T + ca.diag(ca.DM(self.r)), seen).T
        after = ca.vertcat(self.moved + gain @ self.surprise, ca.vec(wider - gain @ seen))
        return step_source(self.kept, self.given, ca.densify(after))
