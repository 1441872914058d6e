"""Choosing, configuring and starting a demo trainer, without importing torch before it is due."""

import json
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rollscope import AlgorithmConfig

# Each trainer is a module with `train(config, folder)`, beside a module with its config class.
_CONFIGS = {"ppo": "PPOConfig", "dqn": "DQNConfig"}
TRAINERS = tuple(_CONFIGS)


def missing_packages() -> str:
    """What to install first, in words; empty if nothing."""
    missing = " ".join(name for name in ("torch", "gymnasium") if find_spec(name) is None)
    return missing and f"the demo needs the train extra; run: pip install {missing}"


def config_class(trainer: str) -> "type[AlgorithmConfig]":
    module = import_module(f"rollscope.demo.{trainer}_config")
    found: type[AlgorithmConfig] = getattr(module, _CONFIGS[trainer])
    return found


def demo_config(
    trainer: str, file: Path | None, steps: int | None, seed: int | None
) -> "AlgorithmConfig":
    """Raises ConfigError."""
    config = config_class(trainer).from_file(file) if file else config_class(trainer)()
    given = {"total_steps": steps, "seed": seed}
    return config.update_from_dict({k: v for k, v in given.items() if v is not None}).freeze()


def demo_command(trainer: str, folder: Path, config: "AlgorithmConfig | None" = None) -> list[str]:
    settings = json.dumps({} if config is None else config.to_dict())
    return [sys.executable, "-m", "rollscope.demo", trainer, str(folder), settings]


def train(trainer: str, folder: Path, config: "AlgorithmConfig") -> Path:
    """Train in this process, and return the run's folder. Raises ConfigError."""
    run_folder: Path = import_module(f"rollscope.demo.{trainer}").train(config, folder)
    return run_folder
