"""`rollscope info`."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rollscope.text import one_line, readable
from rollscope_app.cli.terminal import PATH, open_paths, step_option, warn

if TYPE_CHECKING:
    from rollscope.session.run import LoadedRun


@click.command()
@click.argument("path", type=PATH)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@step_option
def info(path: Path, as_json: bool, step: str | None) -> None:
    """Show runs, states, keys and last values."""
    session, _ = open_paths([path], step)
    if as_json:
        facts = {"runs": [_facts(run) for run in session.runs], "problems": session.problems}
        click.echo(json.dumps(_strict(facts), indent=2, default=repr))
    else:
        click.echo("\n\n".join("\n".join(map(one_line, _lines(run))) for run in session.runs))
    for problem in session.problems:
        warn(problem)


def _error(run: "LoadedRun") -> str | None:
    errors = [event.text for event in run.events if event.kind == "failed"]
    return errors[-1] if errors and run.state == "failed" else None


def _facts(run: "LoadedRun") -> dict[str, Any]:
    keys = {
        key: {"kind": run.info(key).kind, "step": last[0], "value": last[1]}
        for key in run
        if (last := run.last(key))
    }
    return {
        "name": run.name,
        "id": run.id,
        "state": run.state,
        "step": run.step,
        "error": _error(run),
        "config": run.config,
        "keys": keys,
    }


def _lines(run: "LoadedRun") -> list[str]:
    where = "nothing published" if run.step is None else f"step {run.step:,}"
    lines = [f"{run.name}  {run.state}  {where}"]
    width = min(max(map(len, run.keys()), default=0), 60)
    for key in run:
        if last := run.last(key):
            step, value = last
            exact = value.is_integer() and abs(value) <= 2**53
            shown = f"{value:,.0f}" if exact else readable(value, 6)
            lines.append(f"  {key:<{width}}  {shown:>12}  at step {step:,}")
    return lines + [f"  {line}" for line in (_error(run) or "").splitlines()]


def _strict(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become the text that most parsers read as those."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_strict(item) for item in value]
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value
