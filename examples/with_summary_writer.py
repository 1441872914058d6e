"""A script in CleanRL's style, REINFORCE on CartPole. Only its import of SummaryWriter is ours."""

import sys
import time

import gymnasium
import torch

from rollscope import SummaryWriter

args = {"lr": 0.01, "gamma": 0.99, "total_timesteps": int(sys.argv[1]) if sys.argv[1:] else 100_000}
writer = SummaryWriter(f"runs/CartPole-v1__reinforce__{int(time.time())}")
rows = "\n".join(f"|{key}|{value}|" for key, value in args.items())
writer.add_text("hyperparameters", f"|param|value|\n|-|-|\n{rows}")

env = gymnasium.make("CartPole-v1")
policy = torch.nn.Linear(4, 2)
optimizer = torch.optim.Adam(policy.parameters(), args["lr"])
global_step = 0
while global_step < args["total_timesteps"]:
    state, log_probs, done = env.reset()[0], [], False
    while not done:
        choice = torch.distributions.Categorical(logits=policy(torch.as_tensor(state)))
        action = choice.sample()
        log_probs.append(choice.log_prob(action))
        state, _, terminated, truncated, _ = env.step(action.item())
        done = terminated or truncated
    length = len(log_probs)  # and the return, at one point for each step
    global_step += length
    to_go = (args["gamma"] ** torch.arange(length)).cumsum(0).flip(0)
    loss = -(torch.stack(log_probs) * (to_go - to_go.mean())).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    writer.add_scalar("charts/episodic_return", length, global_step)
    writer.add_scalar("losses/policy_loss", loss, global_step)
    writer.add_histogram("weights", policy.weight, global_step)
writer.close()
