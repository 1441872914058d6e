from tests.soak.__main__ import soak
from tests.soak.verdict import Verdict

ALLOWED_LOSS = 2.0  # the test machine may be busy; `make soak` holds it to 0.25 s


def test_a_short_soak_passes_and_would_have_noticed_harm(short_folder):
    chaos, verdict = soak(3, 12, short_folder, ALLOWED_LOSS)
    assert verdict.faults == []
    assert verdict.points > 0
    assert {blow.split()[0] for blow in chaos.blows} >= {"trainer", "receiver"}

    copy = max(short_folder.glob("copies/*/*.journal"), key=lambda path: path.stat().st_size)
    copy.write_bytes(copy.read_bytes()[:1000])
    own = max(short_folder.glob("runs/*/*.journal"), key=lambda path: path.stat().st_size)
    own.write_bytes(own.read_bytes() * 2)
    verdict = Verdict(chaos, ALLOWED_LOSS)
    verdict.judge()
    for sign in ("its copy differs", "are not those logged"):
        assert any(sign in fault for fault in verdict.faults), verdict.faults
