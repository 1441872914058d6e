"""The callbacks and loggers for other trainers. RLlib's and Tune's are called as those libraries
call them, since training with either would start a Ray cluster."""

import functools
import os
from importlib.metadata import entry_points
from pathlib import Path
from unittest.mock import MagicMock

import lightning
import pytest
import torch
from ray import tune
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from stable_baselines3 import PPO

import rollscope
from rollscope import SummaryWriter
from rollscope.integrations.lightning import RollscopeLogger as LightningLogger
from rollscope.integrations.rllib import RollscopeCallback as RllibCallback
from rollscope.integrations.sb3 import RollscopeCallback as Sb3Callback
from rollscope.integrations.torchrl import RollscopeLogger as TorchrlLogger
from rollscope.integrations.tune import RollscopeLoggerCallback


def finished(path):
    (run,) = rollscope.load(path).runs
    assert run.state == "finished"
    return run


def points(series):
    return list(zip(series.step.tolist(), series.value.tolist(), strict=True))


# Stable-Baselines3
callback = Sb3Callback(name="cart", dir="sb3", config={"study": "a"}, control=False)
model = PPO("MlpPolicy", "CartPole-v1", n_steps=64, n_epochs=1, learning_rate=0.5, seed=0)
model.learn(64, callback=callback)
model.learn(64, callback=callback, reset_num_timesteps=False)
assert not callback.run.should_stop
run = finished("sb3")
assert (run.name, run.config["study"], run.config["learning_rate"]) == ("cart", "a", 0.5)
assert points(run["env_steps"])[-1] == (128, 128)
assert {"episode/return", "episodes", "train/value_loss", "rollout", "learn"} <= set(run.keys())

# RLlib and Tune
result = {
    "training_iteration": 1,
    "num_env_steps_sampled_lifetime": 256,
    "env_runners": {"episode_return_mean": 20.0, "episode_len_mean": 20.0},
    "config": {"lr": 0.5},
}
config = AlgorithmConfig().callbacks(functools.partial(RllibCallback, name="ppo", dir="rllib"))
algorithm = MagicMock(iteration=1)
config.callbacks_class().on_train_result(algorithm=algorithm, metrics_logger=None, result=result)
algorithm.cleanup()  # as `stop` does

(callback,) = tune.RunConfig(callbacks=[RollscopeLoggerCallback(dir="tune")]).callbacks
trial = MagicMock(trial_id="a1", experiment_dir_name="study", config={"lr": 0.5})
trial.__str__.return_value = "ppo"
callback.on_trial_start(0, [trial], trial)
callback.on_trial_result(1, [trial], trial, result)
callback.on_trial_complete(2, [trial], trial)
for run in map(finished, ("rllib", "tune")):
    assert (run.name, run.config["lr"], points(run["env_steps"])) == ("ppo", 0.5, [(256, 256)])
    for key in ("env_runners/episode_return_mean", "episode/return", "episode/length"):
        assert points(run[key]) == [(256, 20)]
with pytest.raises(TypeError):
    RollscopeLoggerCallback(id="fixed")

# TorchRL
logger = TorchrlLogger(exp_name="dqn", log_dir="torchrl")
logger.log_hparams({"lr": 0.5})
logger.log_scalar("loss", 3.0, step=5)
logger.log_scalar("loss", 2.0)
logger.log_metrics({"reward": torch.tensor(7.0)}, step=6)
logger.log_histogram("weights", torch.tensor([1.0, 3.0]), step=6)
logger.log_str("note", "done", step=6)
logger.log_video("clip", torch.zeros(1, 2, 3, 8, 8, dtype=torch.uint8), step=6)
assert isinstance(logger.experiment, rollscope.Run)
state = logger.state_dict()
logger.close()
logger = TorchrlLogger("dqn", "torchrl")
logger.load_state_dict(state)
logger.log_scalar("loss", 1.0, step=7)
logger.close()
run = finished("torchrl")
assert (run.name, run.config, points(run["reward"])) == ("dqn", {"lr": 0.5}, [(6, 7)])
assert points(run["loss"]) == [(5, 3), (6, 2), (7, 1)]
assert run.distributions("weights")[0].percentile(100) == 3
assert "done" in [event.text for event in run.events]
assert len(run.media("clip")[0].pixels()) == 2


# Lightning
class Module(lightning.LightningModule):
    def __init__(self, lr=0.5):
        super().__init__()
        self.save_hyperparameters()
        self.layer = torch.nn.Linear(1, 1)

    def training_step(self, batch):
        self.log("train/loss", 4.0)
        return self.layer(batch).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.hparams.lr)


logger = LightningLogger(name="clone", dir="lightning")
assert (logger.name, logger.version, logger.experiment.name) == ("", "", "clone")
trainer = lightning.Trainer(accelerator="cpu", max_steps=2, log_every_n_steps=1, logger=logger)
trainer.fit(Module(), torch.utils.data.DataLoader(torch.ones(2, 1)))
assert list(Path("lightning/clone/checkpoints").iterdir())
logger.log_metrics({"test/score": 9}, step=2)
logger.finalize("success")
run = finished("lightning")
assert (run.config["lr"], points(run["train/loss"])) == (0.5, [(0, 4), (1, 4)])
assert points(run["test/score"]) == [(2, 9)]

# SummaryWriter
writer = SummaryWriter(
    log_dir="board", comment="", purge_step=None, max_queue=10, flush_secs=120, filename_suffix=".x"
)
assert writer.run.path.resolve() == Path(writer.log_dir).resolve() == Path("board").resolve()
writer.add_text("hyperparameters", "|param|value|\n|-|-|\n|lr|0.5|")
writer.add_scalar("loss", 0.1, global_step=5)
writer.add_scalar("loss", torch.tensor(2.0), 5, walltime=1e9)
writer.add_scalar(tag="loss", scalar_value=3)
writer.add_scalars("returns", {"red": 1, "blue": 2}, 5)
writer.add_histogram("weights", torch.tensor([1.0, 3.0]), 5)
writer.add_hparams({"gamma": 0.9}, {"score": 7})
writer.add_image("view", torch.zeros(3, 2, 2), 5)
writer.flush()
writer.close()
run = finished("board")
assert (run.config["lr"], run.config["gamma"]) == (0.5, 0.9)
assert (points(run["loss"]), run["loss"].time[1]) == ([(5, 0.1), (5, 2), (6, 3)], 1e9)
assert [run[key].value[0] for key in ("returns/blue", "weights", "score")] == [2, 2, 7]
assert list(Path("board").glob("*tfevents*.x"))
url = os.environ["ROLLSCOPE_URL"]
with SummaryWriter(logdir="bare", event_files=False, config={"a": 1}, url=url, signals=False):
    pass
assert (finished("bare").config, list(Path("bare").glob("*tfevents*"))) == ({"a": 1}, [])

# ML-Agents finds its writer through an entry point.
(entry,) = entry_points(group="mlagents.stats_writer", name="rollscope")
assert len(entry.load()(MagicMock())) == 1
os.environ["ROLLSCOPE_MLAGENTS"] = "0"
assert entry.load()(MagicMock()) == []
