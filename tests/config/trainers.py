"""Config classes as a user would write them. They live in a module so that they pickle."""

from typing import Literal

from rollscope.config import AlgorithmConfig, Config, Schedule, field


class Tanh:
    pass


def by_team(agent):
    return agent.split("_")[0]


class Network(Config):
    hidden: list[int] = field([64, 64], ge=1, live=True)
    dropout: float = field(0.0, ge=0, lt=1)
    activation: type = Tanh


class PPO(AlgorithmConfig):
    name: str = "ppo"
    minibatch_size: int = field(64, ge=1, live=True)
    gae_lambda: float = field(0.95, ge=0, le=1, aliases=["lambda"])
    entropy_coeff: Schedule = field(0.01, help="Weight of the entropy bonus", ge=0, live=True)
    network: Network = Network()
    fragment_length: int = field(200, ge=1, group="rollout")
    rollout_mode: Literal["complete", "truncate"] = field("truncate", group="rollout")

    def rollout(self, **fields):
        return self.set_group("rollout", **fields)

    def cross_check(self):
        if self.minibatch_size > self.train_batch_size:
            yield "minibatch_size", f"must not exceed train_batch_size ({self.train_batch_size})"
