"""Workers in other processes, and writers."""

import csv
import io
import multiprocessing
import os
import pickle
import socket
from pathlib import Path

import rollscope


def sample(logger, steps):
    with logger:
        logger.count("env_steps", steps)
        logger.log("reward", [steps] * steps)
        with logger.scope("env").timer("step"):
            pass


class Recorder(rollscope.Writer):
    def start(self, name, path):
        self.heard = [(name, path)]

    def write_config(self, config):
        self.heard.append(dict(config))

    def write_summaries(self, step, summaries):
        self.heard.append((step, {key: summary.value for key, summary in summaries.items()}))

    def write_text(self, step, key, text):
        self.heard.append((step, key, text))

    def close(self):
        self.heard.append("closed")


class OnlyText:
    def write_text(self, step, key, text):
        self.text = text


def use_workers():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    os.environ["ROLLSCOPE_WORKER_URL"] = "tcp://{}:{}".format(*address)
    with rollscope.init("spread") as run:
        context = multiprocessing.get_context("spawn")
        process = context.Process(target=sample, args=(run.worker("far"), 3))
        process.start()
        process.join()
        near = pickle.loads(pickle.dumps(run.worker(name="near")))
        socket.create_connection(address).close()  # where workers on other hosts would report
        near.count("env_steps", 1)
        near.log("reward", 7)
        near.close(timeout=60)
        run.publish(1)
    (loaded,) = rollscope.load(run.path).runs
    expected = {"env_steps": 4, "reward": 4, "workers/far/env_steps": 3}
    assert {key: loaded[key].value[-1] for key in expected} == expected
    assert loaded["env/step"].count.sum() == loaded["workers/far/env/step"].count.sum() == 1


def use_writers():
    printed, recorder, partial = io.StringIO(), Recorder(), OnlyText()
    writers = [
        rollscope.ConsoleWriter(),
        rollscope.ConsoleWriter(keys=["train/*"], every=0, file=printed),
        rollscope.CsvWriter(),
        rollscope.CsvWriter(path="elsewhere.csv"),
        rollscope.TensorBoardWriter(),
        rollscope.TensorBoardWriter(dir="events", hide=["secret*"]),
    ]
    run = rollscope.init("told", config={"lr": 0.5}, writers=[*writers, recorder, partial])
    run.log({"train/loss": 0.25, "secret": 9}, step=5)
    run.text("note", "done")
    run.finish(timeout=60)

    summaries = (5, {"train/loss": 0.25, "secret": 9})
    text = (5, "note", "done")
    assert recorder.heard == [("told", run.path), {"lr": 0.5}, summaries, text, "closed"]
    assert partial.text == "done"
    assert "train/loss" in printed.getvalue()
    assert "secret" not in printed.getvalue()
    for path in (run.path / "metrics.csv", Path("elsewhere.csv")):
        rows = csv.DictReader(path.read_text().splitlines())
        written = {(row["key"], int(row["step"]), float(row["value"])) for row in rows}
        assert written == {("train/loss", 5, 0.25), ("secret", 5, 9)}
    assert list(run.path.glob("*tfevents*"))
    (events,) = rollscope.load("events").runs
    assert (events["train/loss"].value.tolist(), "secret" in events) == ([0.25], False)


if __name__ == "__main__":
    use_workers()
    use_writers()
