"""Models as Gymnasium environments, and controllers as policies."""

import warnings

import gymnasium
import numpy as np
import pytest
from export_support import saved, with_network
from gymnasium.utils.env_checker import check_env

import vglgen
from vglgen import InputError, Model, ModelEnv, as_policy
from vglgen.loop.drives import law_drive
from vglgen.loop.simulation import ReferencePlant
from vglgen.saved.file import load


def tracker(timed=False):
    """Everything that a controller can remember or be told, in one model."""
    model = Model("tracker", dt=0.1, horizon=12, discount=0.95)
    x, goal = model.state("x", start=(-1, 1)), model.parameter("goal", (1, 2))
    u = model.control("u", bounds=(-3, 5), rate=0.5)
    model.derivative(x, u - model.uncertain("leak", (0.9, 1.1)) * x + model.noise("push", 0.1))
    model.cost((x - goal) ** 2 + 0.01 * model.integral("sum", x - goal) ** 2 + 0.01 * u**2)
    model.terminal_cost(3 * x**2 + (model.clock() if timed else 0))
    model.constrain(x <= 2.5)
    model.delay(2)
    return model


def play(env, policy, **reset):
    observation, rewards, done = env.reset(**reset)[0], [], (False, False)
    while not any(done):
        observation, reward, *done, _ = env.step(policy(observation))
        rewards.append(reward)
    return np.array(rewards), tuple(done)


@pytest.mark.parametrize("name", ["pendulum", "lander_timed", "mountain_car", "pmsm", "tracker"])
def test_the_environment_passes_gymnasiums_checker(models, name):
    with warnings.catch_warnings():
        # Its advice is to bound and normalise the spaces, but these keep the model's units.
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", ".*(infinity|symmetric and normalized|having a spec)")
        check_env(ModelEnv(tracker() if name == "tracker" else models / f"{name}.py"))


@pytest.mark.parametrize(
    ("name", "theirs", "start"),
    [
        ("pendulum", "Pendulum-v1", (3.0, 0.5)),
        ("mountain_car", "MountainCarContinuous-v0", (-0.5, 0)),
    ],
)
def test_the_bundled_plants_step_as_gymnasiums_do(models, name, theirs, start):
    env, other = ModelEnv(models / f"{name}.py"), gymnasium.make(theirs)
    observation, _ = env.reset(options={"x": start})
    other.reset()
    extremes = []
    while True:
        other.unwrapped.state, action = observation.copy(), np.where(observation[1:] < 0, -3.0, 3.0)
        action = action.clip(env.action_space.low, env.action_space.high)
        observation, reward, terminated, truncated, _ = env.step(action)
        _, their_reward, *done, _ = other.step(action)
        assert [terminated, truncated] == done
        # The step that reaches the summit is clipped to it.
        assert reward == pytest.approx(their_reward, abs=0.1 if terminated else 1e-6)
        if terminated or truncated:
            break
        np.testing.assert_allclose(observation, other.unwrapped.state, atol=1e-5)
        extremes.append(observation)
    assert np.abs(extremes).max(axis=0)[1] == 8 if name == "pendulum" else terminated


def test_the_rewards_sum_to_minus_the_cost_of_the_python_simulation(tmp_path):
    file = vglgen.train(tracker(), tmp_path, method="a2c", iterations=30, hidden=(4,)).file
    controller, env, policy = load(file), ModelEnv(file), as_policy(file, precision="double")
    system = controller.system
    for seed in range(2):
        rng = np.random.default_rng(seed)
        episode = system.sample(rng, 1, context=system.sample(rng, 1).context)
        (cost,) = ReferencePlant(system).run(episode, law_drive(controller.loop.law)).costs
        policy.reset()
        rewards, done = play(env, policy, seed=seed)
        assert -rewards @ env.discount ** np.arange(12) == pytest.approx(cost, rel=1e-9)
        assert done == (False, True)
    np.testing.assert_allclose(ModelEnv(tracker()).reset(seed=3)[0], env.reset(seed=3)[0])


def test_a_horizon_on_the_clock_terminates():
    assert play(ModelEnv(tracker(timed=True)), lambda _: [0.0])[1] == (True, False)


def test_an_observation_names_its_parts_and_hard_limits_hold():
    env = ModelEnv(tracker())
    assert env.observations == ["x", "goal", "u 1 back", "u 2 back", "sum"]
    first, _ = env.reset(seed=0, options={"x": [1.8], "p": [1.25]})
    np.testing.assert_allclose(first, [1.8, 1.25, 1.25, 1.25, 0], atol=1e-3)
    observation, *_, info = env.step([100.0])
    assert info["command"][0] == observation[2] == pytest.approx(first[2] + 0.5)
    assert info["constraints"][0] == pytest.approx(observation[0] - 2.5)


def test_misuse_is_refused(models, lander_file):
    env = ModelEnv(models / "pendulum.py")
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step([0.0])
    with pytest.raises(InputError, match="no option 'start'"):
        env.reset(options={"start": [0, 0]})
    observation, _ = env.reset()
    for action in ([np.nan], [1.0, 2.0]):
        with pytest.raises(InputError, match="1 finite number"):
            env.step(action)
    with pytest.raises(InputError, match="reads 3: height, speed, fuel"):
        as_policy(lander_file)(observation)


def test_a_policy_drives_a_vector_environment(lander_file):
    envs = gymnasium.vector.SyncVectorEnv([lambda: ModelEnv(lander_file)] * 3)
    policy, (observations, _) = as_policy(lander_file), envs.reset(seed=0)
    actions = policy(observations)
    assert actions.shape == (3, 1) and actions[1] == policy(observations[1])
    assert envs.step(actions)[0].shape == (3, 3)


@pytest.fixture(scope="module")
def remembering_file(tmp_path_factory):
    return saved(with_network(tracker()), tmp_path_factory.mktemp("tracker"))


@pytest.mark.parametrize("foreign", [False, True])
def test_each_row_forgets_when_its_environment_resets_by_itself(remembering_file, foreign):
    envs = gymnasium.vector.SyncVectorEnv(
        [lambda n=n: gymnasium.wrappers.TimeLimit(ModelEnv(remembering_file), n) for n in (3, 5)]
    )
    policy = as_policy(remembering_file, (lambda o: o[:, :2]) if foreign else None)
    alone = [vglgen.Controller(remembering_file) for _ in range(2)]
    observations, ended = envs.reset(seed=0)[0], np.zeros(2, bool)
    for _ in range(14):
        actions = policy(observations)
        assert actions.tolist() == [
            c(o[:1], o[1:2]).tolist() for c, o in zip(alone, observations, strict=True)
        ]
        observations, _, terminated, truncated, _ = envs.step(actions)
        for row in np.flatnonzero(ended):
            alone[row].reset()
        if foreign:
            policy.reset(ended)
        ended = terminated | truncated
    with pytest.raises(InputError, match="one True or False for each"):
        policy.reset([0, 1])
