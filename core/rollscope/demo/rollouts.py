"""Gathering experience for PPO, in the trainer's process or in worker processes."""

import multiprocessing
import signal
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
import torch
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import rollscope
from rollscope.demo.agents import make_env, network, sizes
from rollscope.demo.ppo_config import PPOConfig

Arrays = dict[str, np.ndarray[Any, Any]]


def choose(logits: torch.Tensor, explore: bool, rng: np.random.Generator) -> torch.Tensor:
    """Sample by the Gumbel trick, or take the best action."""
    noise = torch.from_numpy(rng.gumbel(size=logits.shape)) if explore else 0.0
    return (logits + noise).argmax(-1)


class Collector:
    """Steps a few environments with a copy of the policy."""

    def __init__(self, config: PPOConfig, logger: rollscope.MetricsLogger, seed: int) -> None:
        inputs, actions = sizes(config)
        self._policy = network([inputs, *config.hidden, actions])
        self._steps, self._explore = config.train_batch_size // config.num_envs, config.explore
        self._logger, self._rng = logger, np.random.default_rng(seed)
        makers = [partial(make_env, config)] * config.envs_per_worker
        envs = SyncVectorEnv(makers, autoreset_mode=AutoresetMode.SAME_STEP)
        self._envs: Any = rollscope.track_episodes(envs, logger)
        self._observations: Any = self._envs.reset(seed=seed)[0]

    @torch.no_grad()
    def collect(self, weights: Arrays) -> Arrays:
        """Arrays of shape (time, environment, ...)."""
        self._policy.load_state_dict({name: torch.tensor(w) for name, w in weights.items()})
        rows = []
        with self._logger.timer("sample"):
            for _ in range(self._steps):
                before = self._observations.astype(np.float32)
                logits = self._policy(torch.from_numpy(before))
                action = choose(logits, self._explore, self._rng).numpy()
                self._observations, reward, terminated, truncated, info = self._envs.step(action)
                after, done = self._observations.astype(np.float32), terminated | truncated
                if done.any():
                    after[done] = np.stack(info["final_obs"][done])
                rows.append((before, action, reward.astype(np.float32), after, terminated, done))
        names = ("obs", "action", "reward", "next_obs", "terminated", "done")
        return dict(zip(names, map(np.stack, zip(*rows, strict=True)), strict=True))

    def close(self) -> None:
        self._envs.close()


class _Process:
    """A Collector in a process of its own. It reports to the run by itself."""

    def __init__(self, config: PPOConfig, logger: rollscope.MetricsLogger, seed: int) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(far_end, config, logger, seed))
        self._process.start()
        far_end.close()

    def join(self) -> None:
        self._process.join(timeout=10)
        self._process.kill()


def _serve(pipe: Connection, config: PPOConfig, logger: Any, seed: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the trainer's to act on
    torch.set_num_threads(1)
    collector = Collector(config, logger, seed)
    with logger, closing(collector), suppress(EOFError, ConnectionError):
        while True:
            pipe.send(collector.collect(pipe.recv()))


@contextmanager
def rollouts(config: PPOConfig, run: rollscope.Run, seed: int) -> Iterator[Any]:
    """Yields a function from the policy's weights to one batch of experience."""
    if not config.num_workers:
        with closing(Collector(config, run, seed)) as collector:
            yield collector.collect
        return
    workers = [
        _Process(config, run.worker(f"rollout-{n}"), seed + n * config.envs_per_worker)
        for n in range(config.num_workers)
    ]

    def collect(weights: Arrays) -> Arrays:
        for worker in workers:
            worker.pipe.send(weights)
        parts = [worker.pipe.recv() for worker in workers]
        return {name: np.concatenate([part[name] for part in parts], axis=1) for name in parts[0]}

    try:
        yield collect
    finally:
        for worker in workers:
            worker.pipe.close()
        for worker in workers:
            worker.join()
