import pytest
import torch


@pytest.fixture(autouse=True)
def one_torch_thread(monkeypatch):
    """On a busy machine, torch's threads make these tiny networks many times slower."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)
