"""Where the network gives way to the regulator: at rest, and far outside what it has learned."""

import math

import casadi as ca
import numpy as np

from vglgen.analysis.prior import Prior
from vglgen.analysis.scales import Scales
from vglgen.compiler.trace import Trace
from vglgen.loop.actuators import clip
from vglgen.policy.form import CriticForm, Form

_RADIUS = 0.1  # of the states' spread
_LEAST_SHARE = 0.05  # where the resting point is only approximate
_STAGE = "The network's share, by the distance from rest"


def network_share(
    trace: Trace, error: ca.SX, outlook: ca.SX, scales: Scales, prior: Prior, critic: CriticForm
) -> ca.SX:
    """From 0 to 1. It has no slope at rest, so the poles and margins there are the regulator's."""
    system, local = prior.system, critic.form is Form.LOCAL
    distance = trace.label("distance", rest_distance(trace, error, scales, prior, local), _STAGE)
    unrest = distance + ca.sumsqr(outlook * (1 / _RADIUS))  # a change that is foreseen ends a rest
    excess = ca.fmax(unrest - critic.hand_over, 0) if critic.hand_over else unrest
    exact = critic.hand_over or (prior.exact and not system.problem.ends and not system.noisy)
    share = 1 - (1 if exact else 1 - _LEAST_SHARE) / (1 + (excess**2 if local else excess))
    if critic.reach < math.inf:
        share *= clip(2 - distance * (1 / critic.reach), 0, 1)
    return trace.label("share", share, _STAGE)


def rest_distance(
    trace: Trace, error: ca.SX, scales: Scales, prior: Prior, local: bool = False
) -> ca.SX:
    """A square, which is about 1 where the regulator starts to saturate or to be wrong."""
    system, rest = prior.system, prior.rests[0]
    n = system.ns - system.problem.timed
    saturating = abs(rest.gain / scales.command_spread[:, None]).max(axis=0)
    # A state that hardly shows in the cost-to-go may be far from rest while all else is there.
    worth = np.diag(rest.value) * scales.spread**2
    radii = np.where(worth > 1e-5 * worth.max(), _RADIUS, 1e3) * scales.spread
    weights = np.maximum(saturating, 1 / radii)[:n]
    scaled = _less_offsets(
        trace.label("scaled", error[:n] * weights, _STAGE), prior.offsets[:, :n] * weights
    )
    if not local:
        return ca.sumsqr(scaled)
    # A swing-up has to arrive where the regulator can catch it: in a level set of its cost-to-go.
    value = rest.value[:n, :n] / np.outer(weights, weights)
    gain = rest.gain[:, :n]
    low, high = system.actuators.extent
    room = np.minimum(np.minimum(rest.command - low, high - rest.command), scales.command_spread)
    room = np.maximum(room, 0.05 * scales.command_spread)
    for i, rate in enumerate(system.actuators.rates):
        if rate is not None:
            change = gain[i] + np.eye(n)[system.rows("previous")[i]]
            gain, room = np.vstack([gain, change]), np.r_[room, rate]
    gain = gain / weights
    ball = np.diag((1 / (3 * radii[:n] * weights)) ** 2)
    inverse = np.linalg.inv(value + 1e-9 * np.trace(value) * np.eye(n))
    level = (room**2 / np.einsum("ij,jk,ik->i", gain, inverse, gain).clip(1e-300)).min()
    return ca.sumsqr(ca.sparsify(ca.DM(np.linalg.cholesky(value / level + ball).T)) @ scaled)


def _less_offsets(scaled: ca.SX, offsets: np.ndarray) -> ca.SX:
    """Hidden values move the resting point along a line or a plane. Any place on it is rest."""
    if not offsets.size:
        return scaled
    for direction in np.linalg.svd(offsets, full_matrices=False)[2][:3]:
        along = offsets @ direction
        if abs(along).max() > 0.1:
            direction = ca.sparsify(ca.DM(np.where(abs(direction) > 1e-4, direction, 0)))
            scaled = scaled - direction * clip(
                ca.dot(direction, scaled), 1.5 * along.min(), 1.5 * along.max()
            )
    return scaled
