"""Lightning: cloning a rule that balances CartPole."""

import sys

import lightning
import torch

from rollscope.integrations.lightning import RollscopeLogger


class Clone(lightning.LightningModule):
    def __init__(self, lr=0.01):
        super().__init__()
        self.save_hyperparameters()
        self.policy = torch.nn.Linear(4, 2)

    def training_step(self, states):
        push_right = (states[:, 2] + states[:, 3] > 0).long()
        loss = torch.nn.functional.cross_entropy(self.policy(states), push_right)
        self.log("train/loss", loss)
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), self.hparams.lr)


steps = int(sys.argv[1]) if sys.argv[1:] else 5_000
trainer = lightning.Trainer(max_steps=steps, log_every_n_steps=10, logger=RollscopeLogger())
trainer.fit(Clone(), torch.utils.data.DataLoader(torch.randn(4_096, 4), batch_size=32))
