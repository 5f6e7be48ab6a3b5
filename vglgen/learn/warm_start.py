"""Starting from the weights of an earlier controller."""

import numpy as np

from vglgen.compiler.graph import Formula
from vglgen.errors import InputError
from vglgen.learn.session import Session


def starting_weights(
    session: Session, policy: Formula, fresh: np.ndarray, same_stages: bool | None = None
) -> np.ndarray:
    """`fresh`, or with `--init` that file's weights, if its policy has the same form.

    Weights that the policy does not read, such as a critic's, carry over only if the counts match.
    """
    if (earlier := session.earlier) is None:
        return fresh
    parts = ("dense", "each") + ("label",) * (same_stages is None)
    if same_stages is False or _form(earlier.policy, parts) != _form(policy, parts):
        method = earlier.record.settings.get("method")
        raise InputError(
            f"{session.settings.init} holds a controller of another form ({method}: "
            f"{earlier.record.recipe}). Match its signals, --method and --hidden, or drop --init."
        )
    read = max((node.data.end for node in policy.nodes if node.op == "dense"), default=0)
    kept = len(fresh) if len(earlier.weights) == len(fresh) else read
    return np.r_[earlier.weights[:kept], fresh[kept:]]


def _form(policy: Formula, parts: tuple[str, ...]) -> object:
    """The networks and named stages, but not the constants, which follow the model's numbers."""
    return policy.inputs, [n.data for n in policy.nodes if n.op in parts]
