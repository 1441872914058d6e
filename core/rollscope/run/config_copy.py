"""The run's own copy of the config that it was given."""

from typing import Any

from rollscope.stats.values import storable


def frozen_copy(config: Any) -> Any:
    """Raises TypeError for something that is no config."""
    import argparse

    from rollscope.config._frozen import copied
    from rollscope.config._plain import fields_of

    if (fields := fields_of(config)) is None:
        raise TypeError(
            "config must be a Config, mapping, dataclass, argparse namespace or pydantic model, "
            f"not {type(config).__name__}"
        )
    if isinstance(config, argparse.Namespace):
        return argparse.Namespace(**copied(fields, frozen=True))
    return copied(config, frozen=True)


def recorded_form(config: Any) -> Any:
    """Plain data that msgpack can hold."""
    from rollscope.config._plain import to_plain

    return _packable(to_plain(config))


def _packable(value: Any) -> Any:
    if isinstance(value, dict):
        return {_packable(key): _packable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_packable(item) for item in value]
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        return str(value)  # a 128-bit seed, say
    return storable(value) if isinstance(value, str) else value
