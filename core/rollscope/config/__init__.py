"""Typed configs that validate, freeze, and live in YAML, JSON or TOML files."""

from rollscope.config._algorithm import AlgorithmConfig
from rollscope.config._config import Config
from rollscope.config._errors import ConfigError
from rollscope.config._field import Overrides, field
from rollscope.config._policies import PolicySpec
from rollscope.config._schedule import Schedule, value_at

__all__ = [
    "AlgorithmConfig",
    "Config",
    "ConfigError",
    "Overrides",
    "PolicySpec",
    "Schedule",
    "field",
    "value_at",
]
