"""Type in a five-state MDP, solve it, draw it, and watch an agent learn it.

python examples/own_mdp.py
"""

import gymnasium as gym
import matplotlib.pyplot as plt

import exactrl
from exactrl.agents import LinearActorCritic

# A machine wears from state 0 to state 4, and earns less as it does. Action 0 runs it, and action 1 repairs it.
transitions = [
    [[0.6, 0.4, 0, 0, 0], [1, 0, 0, 0, 0]],
    [[0, 0.6, 0.4, 0, 0], [1, 0, 0, 0, 0]],
    [[0, 0, 0.6, 0.4, 0], [1, 0, 0, 0, 0]],
    [[0, 0, 0, 0.6, 0.4], [1, 0, 0, 0, 0]],
    [[0, 0, 0, 0, 1], [1, 0, 0, 0, 0]],
]
rewards = [[1.0, -1], [0.8, -1], [0.3, -1], [0.0, -1], [-0.5, -1]]
mdp = exactrl.MDP(transitions, rewards, gamma=0.9)

best = exactrl.solve(mdp)
print(f"Optimal value {best.value:.4f}, with the actions {best.actions}")

env = gym.make("ExactRL/MDP-v0", mdp=mdp)
agent, steps, values = LinearActorCritic(env, seed=0, warm_start=True, actor_lr=1), [], []


def record(agent):
    steps.append(agent.num_timesteps)
    values.append(exactrl.evaluate(mdp, exactrl.policy_table(agent, env)).value)


agent.learn(20_000, callback=record)
print(f"Learnt value  {values[-1]:.4f}")

figure, (drawing, curve) = plt.subplots(1, 2, figsize=(12, 5), layout="constrained")
exactrl.plot_mdp(mdp, ax=drawing)
curve.plot(steps, values, label="the agent's policy")
curve.axhline(best.value, color="black", linestyle="--", label="optimal")
curve.set(xlabel="steps", ylabel="exact value")
curve.legend()
figure.savefig("own_mdp.png")
