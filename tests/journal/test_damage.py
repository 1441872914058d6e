import struct
import zlib
from itertools import pairwise
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rollscope
from rollscope.journal import records
from rollscope.journal.framing import HEADER, FrameReader, frame

RECORDS = [records.Note(n, n, "text", "note", "\xf5R" * n) for n in range(12)]
STREAM = HEADER + b"".join(map(frame, RECORDS))


def segment(name, steps):
    """A run with one record for each step, and no end. Returns where its records end."""
    with rollscope.init(name) as run:
        ends = []
        for step in steps:
            run.log({"y": float(step)}, step=step)
            ends.append(run._journal.pack())
    path = run.path / "segment-0001.journal"
    path.write_bytes(path.read_bytes()[: ends[-1]])
    return path, ends


def raw_frame(fields):
    body = msgspec.msgpack.encode(fields)
    return b"\xf5R" + struct.pack("<III", len(body), ~len(body) % 2**32, zlib.crc32(body)) + body


@given(st.lists(st.integers(0, len(STREAM))))
def test_records_survive_any_split_of_the_bytes(cuts):
    reader, edges = FrameReader(), [0, *sorted(cuts), len(STREAM)]
    found = [r for a, b in pairwise(edges) for r in reader.feed(STREAM[a:b])]
    assert (found, reader.damage(complete=True)) == (RECORDS, [])


def test_a_wrong_byte_anywhere_costs_one_record_and_is_named():
    for at in range(len(HEADER), len(STREAM)):
        damaged = bytearray(STREAM)
        damaged[at] ^= 0x10
        reader = FrameReader()
        found = reader.feed(damaged)
        assert len(found) == len(RECORDS) - 1
        assert all(record in RECORDS for record in found)
        assert reader.damage(complete=True)


def test_later_versions_may_add_fields_and_record_types():
    reader = FrameReader()
    data = HEADER + raw_frame(["heartbeat", 5, "new field"]) + raw_frame(["new type", 1])
    assert reader.feed(data + frame(RECORDS[0])) == [records.Heartbeat(5), RECORDS[0]]
    assert reader.damage(complete=True) == ["1 records need a newer rollscope and were skipped"]


def test_a_journal_cut_in_its_last_record_loads_beside_others_and_resumes(script):
    """The trainer is a process that has gone, so that the run is not taken for a live one."""
    trainer = script("""
        run = rollscope.init("cut")
        for step in (1, 2, 3):
            run.log({"y": float(step)}, step=step)
            print(run._journal.pack())
        run._journal.flush(time.monotonic() + 60)
        os._exit(0)
    """)
    *_, before_last, end = map(int, trainer.done().split())
    path = Path("runs/cut/segment-0001.journal")
    whole = path.read_bytes()
    segment("good", [1])
    Path("runs/empty").mkdir()
    Path("runs/empty/segment-0001.journal").touch()
    for size in range(before_last + 1, end):
        path.write_bytes(whole[:size])
        with pytest.warns(RuntimeWarning):
            session = rollscope.load("runs")
        cut, good = session.runs
        assert (cut["y"].step.tolist(), cut.state, good["y"].step.tolist()) == ([1, 2], "lost", [1])
        empty, torn = session.problems
        assert empty.endswith("empty/segment-0001.journal: the file is empty")
        assert f"{path}: it is cut off in a record at byte " in torn

    with rollscope.init("cut", resume=True) as run:
        run.log({"y": 30.0}, step=3)
    with pytest.warns(RuntimeWarning, match="cut off"):
        assert rollscope.load(run.path).runs[0]["y"].value.tolist() == [1, 2, 30]


def test_points_whose_arrays_disagree_are_named_and_skipped():
    path, _ = segment("odd", [1, 2])
    with path.open("ab") as file:
        file.write(
            frame(records.Points(bytes(8), bytes(8), b"\x09\0\0\0", bytes(4), bytes(8), b"", b""))
        )
    with pytest.warns(RuntimeWarning, match="1 point could not be read"):
        assert rollscope.load(path).runs[0]["y"].step.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        (HEADER[:-4] + struct.pack("<I", 2), "format is version 2.*upgrade rollscope"),
        (b"step,y\n1,2.0", "not a rollscope journal"),
    ],
)
def test_a_journal_of_another_format_is_refused_by_name(header, cause):
    path, _ = segment("other", [1])
    path.write_bytes(header + path.read_bytes()[len(HEADER) :])
    with pytest.raises(rollscope.LoadError, match=f"other/segment-0001.journal: .*{cause}"):
        rollscope.load("runs")
