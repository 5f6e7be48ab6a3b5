"""The options of the thesis's methods."""

from typing import Annotated, Any

from typer import Option


def _option(help: str, *flags: str) -> Any:
    return Option(*flags, help=help, rich_help_panel="Methods of the thesis (docs/thesis.md)")


def thesis_options(
    lambda_: Annotated[
        float | None, _option("From 0 (trust the critic) to 1 (trust the episode).", "--lambda")
    ] = None,
    policy: Annotated[
        str | None, _option("network, or greedy: sigmoidal, quadratic, continuous, bang-bang.")
    ] = None,
    critic: Annotated[str | None, _option("vector or scalar.")] = None,
    actor_update: Annotated[
        str | None, _option("What teaches an action network: critic, target, greedy, noise.")
    ] = None,
    exploration: Annotated[
        float | None, _option("Noise on each command, as a share of half its range.")
    ] = None,
    value_weight: Annotated[
        float | None, _option("GDHP's weight on values, beside 1 on gradients.")
    ] = None,
    ridge: Annotated[float | None, _option("The share of the identity added to Ω.")] = None,
    softness: Annotated[
        float | None, _option("The width of a greedy law, where the cost has no curvature.")
    ] = None,
    online: Annotated[bool | None, _option("Learn at every step, with eligibility traces.")] = None,
    learn_end: Annotated[bool | None, _option("Let the critic learn the final state too.")] = None,
    clipping: Annotated[bool | None, _option("Cut the last step short at a boundary.")] = None,
    activation: Annotated[str | None, _option("tanh, logistic, relu or softsign.")] = None,
    shortcuts: Annotated[bool | None, _option("Connect every pair of layers.")] = None,
    critic_rate: Annotated[float | None, _option("The critic's learning rate.")] = None,
    actor_rate: Annotated[float | None, _option("The action network's learning rate.")] = None,
) -> None:
    """Only its signature is used."""
