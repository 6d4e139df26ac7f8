"""What several test files use."""

import gymnasium as gym
import numpy as np

import exactrl

# An id on which each agent is at home. Any other agent is a tabular one for levelled models.
HOMES = {"actor-critic": "LinearMDP", "random-start-npg": "RandomStartLevelledMDP", "reset-npg": "ResetLevelledMDP"}
CONTINUING = "ucrl2", "politex"  # these refuse every env whose episodes end
HOMES |= dict.fromkeys(CONTINUING, "LinearMDP")
EPISODIC = [name for name in exactrl.agents.AGENTS if name not in CONTINUING]


def make(name, **arguments):
    return gym.make(f"ExactRL/{name}-v0", **arguments)


def home_of(agent_name, **arguments):
    return make(HOMES.get(agent_name, "LevelledMDP"), **arguments)


def masked_model(seed, n_states=6, n_actions=4, choices=None, gamma=0.8, **options):
    """A random model in which each state has `choices` actions, or any number of them."""
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, n_actions + 1, n_states) if choices is None else np.full(n_states, choices)
    available = rng.permuted(np.arange(n_actions) < counts[:, None], axis=1)
    transitions = rng.dirichlet(np.full(n_states, 0.3), (n_states, n_actions))
    rewards = rng.random(available.shape)
    return exactrl.MDP(transitions, rewards, gamma=gamma, available=available, action_first=False, **options)


def value_of(agent, env):
    return exactrl.evaluate(exactrl.model_of(env), agent.state_policy(env)).value


def gap_closed(agent, env):
    """The share of the way from the uniform policy's value to the optimal one."""
    mdp = exactrl.model_of(env)
    uniform = exactrl.evaluate(mdp, np.full((mdp.n_states, mdp.n_actions), 1 / mdp.n_actions)).value
    return (value_of(agent, env) - uniform) / (exactrl.solve(mdp).value - uniform)


class Tape(gym.Wrapper):
    """Records each episode as a list of steps, each a dict. To an agent it is a foreign wrapper."""

    def __init__(self, env):
        super().__init__(env)
        self.episodes, self.seeds = [], []

    @property
    def steps(self):
        return [step for episode in self.episodes for step in episode]

    def reset(self, *, seed=None, options=None):
        self.observation, self.info = self.env.reset(seed=seed, options=options)
        self.episodes.append([])
        self.seeds.append(seed)
        return self.observation, self.info

    def step(self, action):
        observation, reward, terminated, truncated, info = result = self.env.step(action)
        self.episodes[-1].append(
            {
                "observation": self.observation,
                "state": self.info.get("state"),
                "forced": self.info.get("forced_action", -1) >= 0,
                "action": info.get("action", action),
                "reward": reward,
                "next_observation": observation,
                "terminated": terminated,
                "truncated": truncated,
            }
        )
        self.observation, self.info = observation, info
        return result


class Always:
    """An agent that takes one action, and abandons each episode after `patience` steps."""

    def __init__(self, env, action=0, patience=10**6):
        self.env, self.action, self.patience = env, action, patience

    def action_probabilities(self, observations):
        return np.eye(self.env.action_space.n)[[self.action] * len(observations)]

    def learn(self, steps):
        while True:
            self.env.reset()
            for _ in range(self.patience):
                if any(self.env.step(self.action)[2:4]):
                    break
