"""TorchRL: DQN on CartPole, with its Trainer."""

import sys

import torch
from tensordict.nn import TensorDictSequential
from torchrl.collectors import Collector
from torchrl.data import LazyTensorStorage, TensorDictReplayBuffer
from torchrl.envs import GymEnv
from torchrl.modules import MLP, EGreedyModule, QValueActor
from torchrl.objectives import DQNLoss, SoftUpdate
from torchrl.trainers import LogScalar, ReplayBufferTrainer, Trainer

from rollscope.integrations.torchrl import RollscopeLogger

steps = int(sys.argv[1]) if sys.argv[1:] else 50_000
env = GymEnv("CartPole-v1")
actor = QValueActor(MLP(4, 2, num_cells=[64, 64]), in_keys=["observation"], spec=env.action_spec)
explore = EGreedyModule(env.action_spec, eps_init=0.1, eps_end=0.1)
loss = DQNLoss(actor, action_space=env.action_spec, delay_value=True)
targets = SoftUpdate(loss, eps=0.99)

logger = RollscopeLogger("dqn")
logger.log_hparams({"lr": 1e-3, "frames_per_batch": 128})
trainer = Trainer(
    collector=Collector(
        env, TensorDictSequential(actor, explore), frames_per_batch=128, total_frames=-1
    ),
    total_frames=steps,
    frame_skip=1,
    optim_steps_per_batch=8,
    loss_module=loss,
    optimizer=torch.optim.Adam(loss.parameters(), lr=1e-3),
    logger=logger,
    log_interval=1,
    progress_bar=False,
)
buffer = TensorDictReplayBuffer(storage=LazyTensorStorage(20_000), batch_size=64)
ReplayBufferTrainer(buffer, flatten_tensordicts=True).register(trainer)
LogScalar(("next", "done"), "episode_ends_per_step").register(trainer)
trainer.register_op("post_optim", targets.step)
trainer.train()
