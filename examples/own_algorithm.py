"""Write an algorithm as a plain class, run it at compiled speed, and compare it with the built-in ones.

python examples/own_algorithm.py [timesteps]
"""

import sys
import time

import gymnasium as gym
import numpy as np

import exactrl


@exactrl.algorithm
class MyQ:
    """Epsilon-greedy Q-learning from optimistic values."""

    def __init__(self, problem, lr=0.1, epsilon=0.05, initial_value=10.0):
        self.q = np.full((problem.n_states, problem.n_actions), initial_value, dtype=float)
        self.lr, self.epsilon, self.gamma = lr, epsilon, problem.gamma

    def policy(self, state, out):
        out[:] = self.epsilon / len(out)
        out[self.q[state].argmax()] += 1 - self.epsilon

    def observe(self, step):
        future = 0.0 if step.terminated else self.gamma * self.q[step.next_state].max()
        self.q[step.state, step.action] += self.lr * (step.reward + future - self.q[step.state, step.action])


if __name__ == "__main__":
    steps = int(sys.argv[1]) if len(sys.argv) > 1 else 10**7
    env = gym.make("ExactRL/RiverSwim-v0")
    agent = MyQ(env, seed=0).learn(1)  # the first call compiles
    started = time.perf_counter()
    agent.learn(steps)
    print(f"{steps / (time.perf_counter() - started):,.0f} steps a second ({agent.path})")

    mdp = exactrl.model_of(env)
    value = exactrl.evaluate(mdp, exactrl.policy_table(agent, env)).value
    print(f"Its policy is worth {value:.3f}, of a possible {exactrl.solve(mdp).value:.3f}")

    mine = {"name": MyQ, "grid": {"lr": [0.02, 0.2]}}
    print(exactrl.compare("RiverSwim", [mine, "q-learning", "psrl"], timesteps=steps // 100))
