"""The fake GPU must reject what CUDA rejects, or the tests that use it would be vacuous."""

import pytest

torch = pytest.importorskip("torch")


@pytest.mark.parametrize(
    "misuse", [lambda x: x + torch.ones(3), lambda x: torch.ones(3)[x.long()], lambda x: x.numpy()]
)
def test_mixing_devices_raises_an_error(misuse, fake_gpu):
    with pytest.raises((RuntimeError, TypeError), match=r"cuda|same device"):
        misuse(torch.ones(3, device="cuda") * 2)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda x: x[: x.long()[0]],
        lambda x: x[x > 0],
        lambda x: x[[0, 2]],
        lambda x: x.new_tensor([1]),
        lambda x: x.cpu(),
    ],
)
def test_host_access_during_capture_raises_an_error(misuse, fake_gpu):
    values = torch.ones(3, device="cuda")
    misuse(values)
    capture = torch.cuda.graph(torch.cuda.CUDAGraph(), None, None, "global")
    with pytest.raises(RuntimeError, match="during a capture"), capture:
        misuse(values)
