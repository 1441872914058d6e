"""`python -m tests.soak`: harm trainers, workers and a receiver, then check what was recorded."""

import argparse
import random
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from tests.soak.chaos import Chaos
from tests.soak.verdict import Verdict


def soak(seed, seconds, folder, allowed_loss):
    """Returns what was done, and the verdict. No process outlives it."""
    chaos = Chaos(seed, folder)
    verdict = Verdict(chaos, allowed_loss)
    try:
        chaos.rage(seconds)
        verdict.compare_copies(chaos.calm_down())  # those that finished have delivered it all
        chaos.send_the_rest()
    except TimeoutError as error:
        chaos.faults.append(str(error))
    finally:
        chaos.close()
    verdict.faults += chaos.faults
    verdict.judge()
    return chaos, verdict


def main():
    parser = argparse.ArgumentParser("python -m tests.soak", description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument(
        "--allowed-loss", type=float, default=0.25, help="the seconds that a kill may cost"
    )
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it clears up
    print(f"Soaking for {options.seconds:g} s with --seed {options.seed}", flush=True)
    folder = Path(tempfile.mkdtemp(prefix="soak", dir="/tmp"))  # a socket's path must be short
    chaos, verdict = soak(options.seed, options.seconds, folder, options.allowed_loss)
    print(", ".join(f"{count} × {blow}" for blow, count in sorted(chaos.blows.items())))
    print(
        f"{len(chaos.lives)} lives over {chaos.url.partition(':')[0]}, {verdict.points:,} points "
        f"compared; a kill cost {verdict.worst_loss:.3f} s at most"
    )
    if verdict.faults:
        print(*dict.fromkeys(verdict.faults), sep="\n")
        sys.exit(f"Seed {options.seed} FAILED. Journals, witnesses and logs are in {folder}")
    shutil.rmtree(folder)
    print("Passed")


if __name__ == "__main__":
    main()
