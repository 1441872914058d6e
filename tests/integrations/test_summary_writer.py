import math
import pickle
import signal
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.tensorboard import SummaryWriter as TorchWriter

import rollscope
from rollscope import SummaryWriter
from rollscope.integrations import _event_output
from tests.integrations.running import only_run, points, run_example


def board(folder):
    return EventAccumulator(str(folder), dict.fromkeys(["scalars", "tensors"], 0)).Reload()


def scalars(folder, tag):
    return [(event.step, event.value) for event in board(folder).Scalars(tag)]


def test_a_cleanrl_style_script_trains_into_one_run_and_an_event_file():
    run_example("with_summary_writer.py", 200)
    run = only_run()
    returns = run["charts/episodic_return"]
    assert run.state == "finished"
    assert run.config == {"lr": 0.01, "gamma": 0.99, "total_timesteps": 200}
    assert returns.step.tolist() == np.cumsum(returns.value).tolist()
    assert len(run.distributions("weights")) == len(returns) > 1
    assert scalars(run.source, "losses/policy_loss") == points(run, "losses/policy_loss")


def test_every_scalar_stays_a_point_at_its_own_step():
    given = [(5, 1.0), (5, 3.0), (2, 0.1), (2**40, -math.inf), (0, 1e300)]
    with SummaryWriter("runs/a") as writer:
        for step, value in given:
            writer.add_scalar("a", value, step)
            writer.add_scalar("b", torch.tensor([7]), np.int64(step + 1), walltime=1e9)
            writer.add_scalar("stepless", np.float32(2))
    run = only_run()
    assert points(run, "a") == given
    assert points(run, "b") == [(step + 1, 7) for step, _ in given]
    assert set(run["b"].time) == {1e9}
    assert run["stepless"].step.tolist() == [0, 1, 2, 3, 4]


def test_threads_lose_no_point():
    def log(tag):
        for step in range(2_000):
            writer.add_scalar(tag, float(step), step)

    with SummaryWriter("runs/a") as writer:
        threads = [threading.Thread(target=log, args=[tag]) for tag in "xxy"]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    for found in (only_run(), only_run(next(Path("runs/a").glob("events*")))):
        assert sorted(points(found, "x")) == sorted([(n, n) for n in range(2_000)] * 2)


@pytest.mark.parametrize("library", _event_output._LIBRARIES)
def test_tensorboard_finds_what_torch_would_have_written(library, monkeypatch):
    monkeypatch.setattr(_event_output, "_LIBRARIES", ["no_such_library", library])
    values = np.random.default_rng(0).normal(size=2_000)
    for kind, folder in ((TorchWriter, "theirs"), (SummaryWriter, "ours")):
        with kind(folder) as writer:
            writer.add_scalar("x", 0.1, 3, walltime=5.0)
            writer.add_scalar("exact", 0.1, 3, new_style=True, double_precision=True)
            writer.add_image("picture", np.zeros((3, 4, 4), np.uint8), 4)
            writer.add_histogram("h", values, 5)
            writer.add_histogram("few", values, 5, bins=7)
            writer.add_text("note", "héllo", 6)
            writer.add_scalars("loss", {"train": 1.0, "test": 2.0}, 7)
            writer.add_hparams({"lr": 0.5}, {"best": 9.0})
    ours, theirs = board("ours"), board("theirs")
    assert len(list(Path("ours").glob("events*"))) == 1
    assert ours.Tags() == theirs.Tags()
    assert ours.Scalars("x") == theirs.Scalars("x")
    assert ours.Images("picture")[0].step == 4
    for tag in ("exact", "note/text_summary"):
        assert ours.Tensors(tag)[0].tensor_proto == theirs.Tensors(tag)[0].tensor_proto
    for tag in ("h", "few"):
        got, wanted = (found.Histograms(tag)[0].histogram_value for found in (ours, theirs))
        assert (got.bucket, got.num, got.min) == (wanted.bucket, wanted.num, wanted.min)
        assert got.bucket_limit == pytest.approx(wanted.bucket_limit)
    assert scalars(next(Path("ours").glob("**/*test")), "loss") == [(7, 2.0)]
    run = only_run("ours")
    assert (run.config, points(run, "best")) == ({"lr": 0.5}, [(0, 9.0)])
    assert points(run, "loss/test") == [(7, 2.0)]
    assert run.distributions("h")[0].percentile(50) == pytest.approx(np.median(values), abs=0.05)
    assert [(e.step, e.text) for e in run.events if e.key == "note"] == [(6, "héllo")]


def test_without_event_files_only_the_journal_is_written():
    with SummaryWriter(event_files=False) as writer:
        writer.add_scalar("x", 1, 1)
        writer.add_image("picture", np.zeros((3, 4, 4)))
        writer.add_hparams({"sizes": [64, 64]}, {})
    assert [path.name for path in Path(writer.log_dir).iterdir()] == ["segment-0001.journal"]
    assert only_run().config == {"sizes": [64, 64]}


def test_the_log_dir_is_the_runs_folder_even_if_it_exists_and_a_second_use_resumes():
    folder = Path("runs/ALE/Pong: seed #1")
    folder.mkdir(parents=True)
    for steps in ([0, 1, 2], [2, 3]):
        with SummaryWriter(folder, purge_step=steps[0]) as writer:
            assert writer.run.path == folder.absolute()
            for step in steps:
                writer.add_scalar("x", steps[0], step)
    assert points(only_run(), "x") == scalars(folder, "x") == [(0, 0), (1, 0), (2, 2), (3, 2)]


def test_older_event_files_are_not_hidden():
    with TorchWriter("runs/old") as old:
        old.add_scalar("old", 1, 1)
    for step in (1, 2):
        with SummaryWriter("runs") as writer:
            writer.add_scalar("new", 1, step)
    runs = rollscope.load("runs").runs
    assert any("old" in run for run in runs)
    assert points(only_run("runs/rollscope"), "new") == [(1, 1), (2, 1)]


def test_two_writers_in_one_folder_keep_apart():
    with SummaryWriter("runs/a") as first:
        with pytest.warns(RuntimeWarning, match="still running"):
            second = SummaryWriter("runs/a")
        first.add_scalar("x", 1, 0)
        second.add_scalar("x", 2, 0)
        second.close()
    assert sorted(points(run, "x") for run in rollscope.load("runs").runs) == [[(0, 1)], [(0, 2)]]


def test_a_closed_or_pickled_writer_goes_on_and_flush_reaches_the_disk():
    writer = SummaryWriter("runs/a")
    writer.add_scalar("x", 1, 1)
    writer.flush()
    assert points(only_run(), "x") == scalars("runs/a", "x") == [(1, 1)]
    copy = pickle.loads(pickle.dumps(writer))
    writer.close()
    for step, user in ((2, writer), (3, copy)):
        user.add_scalar("x", 1, step)
        user.close()
    assert points(only_run(), "x") == scalars("runs/a", "x") == [(1, 1), (2, 1), (3, 1)]


@pytest.mark.parametrize(
    "call",
    [
        lambda writer: writer.add_scalar("bad", "text", 1),
        lambda writer: writer.add_scalar("bad", [1, 2], 1),
        lambda writer: writer.add_scalar("bad", 1.0, math.nan),
        lambda writer: writer.add_scalar(None, 1.0, 1),
        lambda writer: writer.add_histogram("bad", ["a"], 1),
        lambda writer: writer.add_image("bad", np.zeros(3)),
    ],
)
def test_misuse_warns_once_and_costs_nothing_else(call, lenient):
    with SummaryWriter("runs/a") as writer, pytest.warns(RuntimeWarning) as caught:  # noqa: PT031
        call(writer)
        call(writer)
        writer.add_scalar("good", 1, 1)
    assert len(caught) == 1
    assert only_run().keys() == board("runs/a").Tags()["scalars"] == ["good"]


def test_a_folder_that_cannot_be_made_does_not_end_training():
    Path("file").touch()
    with pytest.warns(RuntimeWarning, match="cannot"), SummaryWriter("file/a") as writer:
        writer.add_scalar("x", 1, 1)


@pytest.mark.parametrize(
    ("ending", "code", "state"),
    [
        ("pass", 0, "finished"),
        ("1 / 0", 1, "failed"),
        ("signal.raise_signal(signal.SIGTERM)", -signal.SIGTERM, "stopped"),
    ],
)
def test_a_writer_that_is_never_closed_loses_nothing_and_needs_no_torch(
    script, ending, code, state
):
    source = f"""
        writer = rollscope.SummaryWriter("runs/a")
        writer.add_scalar("x", 1, 1)
        writer.add_histogram("h", [1, 2], 1)
        print(sorted({{"torch", "tensorboard", "tensorboardX", "pyarrow"}} & set(sys.modules)))
        {ending}
    """
    assert script(source).done(code) == "[]\n"
    assert only_run().state == state
    assert points(only_run(), "x") == scalars("runs/a", "x") == [(1, 1)]
