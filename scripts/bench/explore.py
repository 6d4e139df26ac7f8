"""Exploring an env: its speed beside the env's own `step`, and long runs of the originals beside their models."""

import importlib
import itertools
import statistics
import sys
import time
import warnings
from pathlib import Path
from unittest import mock

import gymnasium as gym
import minigrid.wrappers
import numpy as np
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from harness import Row, Timing

import exactrl
from exactrl.mdp.readers.exploration.explorer import explore
from exactrl.mdp.readers.exploration.runner import Runner
from exactrl.mdp.spaces import key_function

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
GAMMA = 0.95
HELD = {"ignore": ["step_count"]}
MINIGRID = {
    "Empty-5x5": HELD,
    "DoorKey-5x5": HELD | {"seeds": [0, 1]},
    "LavaGapS5": HELD | {"seeds": [0, 1, 2]},
    "KeyCorridorS3R1": HELD | {"seeds": [0]},
    "Dynamic-Obstacles-5x5": HELD | {"seeds": [0]},
}

warnings.filterwarnings("ignore", "the env's rewards depend on a held counter")


def side_by_side(ours, peer, repeats=3):
    """Each gives its units of work. They take turns, and are timed by the processor's clock."""
    seconds = [], []
    for _ in range(repeats + 1):
        for run, times in zip((ours, peer), seconds, strict=True):
            start = time.process_time()
            units = run()
            times.append((time.process_time() - start) / units)
    return [Timing(times[1:], 0.0) for times in seconds]


def stepping(env, steps):
    actions = np.random.default_rng(0).integers(env.action_space.n, size=steps).tolist()

    def run():
        env.reset(seed=0)
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return steps

    return run


def rows():
    sys.path.append(str(EXAMPLES))
    lake = generate_random_map(24, 0.9, seed=0)
    yield exploring("MiniGrid's DoorKey-5x5", gym.make("MiniGrid-DoorKey-5x5-v0"), seeds=[0], **HELD)
    yield exploring("the fickle Taxi", gym.make("Taxi-v4", fickle_passenger=True))
    yield exploring("a 24 x 24 FrozenLake", gym.make("FrozenLake-v1", desc=lake))
    yield exploring("`examples/own_env.py`, 16 x 16", importlib.import_module("own_env").WindyRoom(16))

    original = gym.make("MiniGrid-DoorKey-5x5-v0")
    mdp = exactrl.MDP.from_gymnasium(original, seeds=[0], **HELD)
    ours, peer = side_by_side(stepping(gym.make("ExactRL/MDP-v0", mdp=mdp), 200_000), stepping(original, 5000))
    yield Row("Stepping DoorKey-5x5's model, with its own observations", ours, "MiniGrid", peer)
    copies = gym.make_vec("ExactRL/MDP-v0", 1024, mdp=mdp, max_episode_steps=250)
    copies.reset(seed=0)
    batches = np.random.default_rng(0).integers(7, size=(2000, 1024))
    ours, peer = side_by_side(lambda: sum(len(copies.step(it)[1]) for it in batches), stepping(original, 5000))
    yield Row("The same, 1024 copies", ours, "MiniGrid", peer)


def exploring(name, env, **options):
    """All of `explore`, its checks included, for each call of the env that it makes."""
    counter, call = itertools.count(), Runner._call
    with mock.patch.object(Runner, "_call", lambda *arguments: (next(counter), call(*arguments))[1]):
        states = len(explore(env, **options).arguments["terminal"])
    calls = next(counter)
    ours, peer = side_by_side(lambda: explore(env, **options) and calls, stepping(env, min(calls, 20_000)))
    note = f"{states:,} states from {calls:,} calls, in {ours.median * calls:.2g} s"
    return Row(f"Exploring {name}", ours, "its own `step`", peer, note=note)


def agreement(episodes=6000):
    yield "| Env | States | Aliased | Policy | Exact | Sampled from the original |\n" + "|---" * 6 + "|"
    cases = {"Taxi, fickle and rainy": (gym.make("Taxi-v4", fickle_passenger=True, is_rainy=True), {})}
    cases |= {name: (gym.make(f"MiniGrid-{name}-v0"), options) for name, options in MINIGRID.items()}
    for name, (env, options) in cases.items():
        try:
            mdp = exactrl.MDP.from_gymnasium(env, GAMMA, **options)
        except ValueError:
            yield f"| {name} | refused | | | | |"
            continue
        for kind, (table, act) in random_policies(mdp).items():
            exact = exactrl.evaluate(mdp, table).value
            mean, error = sampled_value(env, act, episodes, options.get("seeds"), mdp.held)
            # A reward that is too rare to be seen leaves a standard error of 0.
            assert abs(mean - exact) <= 4 * error + 3 / episodes, (name, kind, exact, mean, error)
            yield f"| {name} | {mdp.n_states:,} | {mdp.aliased} | {kind} | {exact:.4f} | {mean:.4f} ± {error:.4f} |"


def random_policies(mdp):
    """Each as a table, and as a function of the original's observation. One leans to the optimum, to see endings."""
    flat = key_function(mdp.observed.space)
    seen = gym.make("ExactRL/MDP-v0", mdp=mdp).unwrapped.observer.apart(np.arange(mdp.n_states))
    best, rng, by_look = exactrl.solve(mdp).policy, np.random.default_rng(0), {}
    for state in np.argsort(mdp.terminal, kind="stable"):
        by_look.setdefault(flat(seen[state]), 0.7 * best[state] + 0.3 * rng.dirichlet(np.ones(mdp.n_actions)))
    uniform = np.full(mdp.n_actions, 1 / mdp.n_actions)
    table = np.array([by_look[flat(it)] for it in seen])
    return {
        "uniform": (np.tile(uniform, (mdp.n_states, 1)), lambda _: uniform),
        "guided": (table, lambda it: by_look[flat(it)]),
    }


def sampled_value(env, act, episodes, seeds, held):
    """The mean and its standard error. Stopping with chance 1 - gamma stands for the discount."""
    rng, returns = np.random.default_rng(1), []
    env.reset(seed=0)
    for episode in range(episodes):
        (observation, _), total, done = env.reset(seed=seeds and seeds[episode % len(seeds)]), 0.0, False
        while not done:
            vars(env.unwrapped).update(held)
            action = int(np.searchsorted(np.cumsum(act(observation))[:-1], rng.random()))
            observation, reward, done, _, _ = env.step(action)
            total, done = total + reward, done or rng.random() > GAMMA
        returns.append(total)
    return statistics.mean(returns), statistics.stdev(returns) / episodes**0.5


def trained_ppo(steps=(2048, 8192), episodes=2000):
    from stable_baselines3 import PPO

    def seen(env):
        return gym.wrappers.FlattenObservation(minigrid.wrappers.ImgObsWrapper(env))

    yield "| PPO's steps on MiniGrid's Empty-5x5 | Scored on the model | Sampled from the original |\n|---|---|---|"
    original = seen(gym.make("MiniGrid-Empty-5x5-v0"))
    mdp = exactrl.MDP.from_gymnasium(original, GAMMA, **HELD)
    agent = PPO("MlpPolicy", seen(gym.make("MiniGrid-Empty-5x5-v0")), gamma=GAMMA, seed=0, device="cpu")
    choices = np.eye(mdp.n_actions)
    for total in steps:
        agent.learn(total - agent.num_timesteps, reset_num_timesteps=False)
        exact = exactrl.evaluate(mdp, exactrl.policy_table(agent, gym.make("ExactRL/MDP-v0", mdp=mdp))).value
        mean, error = sampled_value(original, lambda it: choices[agent.predict(it)[0]], episodes, None, mdp.held)
        assert abs(mean - exact) <= 4 * error
        yield f"| {total:,} | {exact:.4f} | {mean:.4f} ± {error:.4f} |"
