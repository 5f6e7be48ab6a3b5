"""The options of the deep RL methods.

They also take --lambda, --exploration, --actor-rate and --critic-rate, declared with the thesis's.
"""

from typing import Annotated, Any

from typer import Option


def _option(help: str, *flags: str) -> Any:
    return Option(*flags, help=help, rich_help_panel="Deep RL methods (docs/deep-rl.md)")


def deep_options(
    discount: Annotated[float | None, _option("The discount used while learning.")] = None,
    critic_hidden: Annotated[int | None, _option("The width of a critic's two layers.")] = None,
    minibatch: Annotated[int | None, _option("Samples per gradient step.")] = None,
    epochs: Annotated[int | None, _option("ppo, trpo: passes over each round's samples.")] = None,
    clip_range: Annotated[float | None, _option("ppo: the limit on the likelihood ratio.")] = None,
    kl_penalty: Annotated[
        bool | None, _option("ppo: an adaptive KL penalty in place of clipping.", "--kl-penalty")
    ] = None,
    kl_target: Annotated[float | None, _option("trpo's KL bound, or the penalty's aim.")] = None,
    updates: Annotated[int | None, _option("sac, td3, ddpg: gradient steps per round.")] = None,
    target_smoothing: Annotated[
        float | None, _option("sac, td3, ddpg: how fast the target networks follow.")
    ] = None,
    lookahead: Annotated[int | None, _option("sac, td3, ddpg: steps summed in a target.")] = None,
) -> None:
    """Only its signature is used."""
