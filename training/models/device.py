"""The device, precision, threads and allocator of training, and CUDA graphs."""

import ctypes
import sys
from collections.abc import Callable

import torch
from torch import Tensor

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # parameters of glibc's mallopt
_WARM_UP_CALLS = 3  # before a capture, in which libraries must not initialise themselves


def select_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware supports it. Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


def limit_torch_threads(worker_count: int = 2) -> None:
    """Use one thread for each two workers, which leaves cores for the emulators.

    The thread count changes floating-point results, those of weight initialisation included.
    """
    torch.set_num_threads(max(1, worker_count // 2))


def retain_freed_memory() -> None:
    """Keep glibc from returning each update's tensors to the kernel, which makes every reuse page-fault."""
    if sys.platform == "linux":
        set_option = ctypes.CDLL(None).mallopt
        set_option(_M_MMAP_THRESHOLD, 32 << 20)  # its maximum
        set_option(_M_TRIM_THRESHOLD, 128 << 20)


class GraphedFunction:
    """Runs a function as one CUDA graph, since a small network's kernels take longer to launch than to run.

    The function must have fixed shapes, never synchronise with the host, and be safe to repeat.
    """

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self._function = function
        self._graph = torch.cuda.CUDAGraph()
        self._inputs: list[Tensor] = []

    def __call__(self, *inputs: Tensor) -> Tensor:
        """`inputs` may be on the host. The next call overwrites the result."""
        if not self._inputs:
            self._inputs = [each.cuda() for each in inputs]
            self._output = self._capture_graph()
        for target, source in zip(self._inputs, inputs, strict=True):
            target.copy_(source, non_blocking=True)
        self._graph.replay()
        return self._output

    def _capture_graph(self) -> Tensor:
        stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(_WARM_UP_CALLS):
                self._function(*self._inputs)
        # Another thread may save a checkpoint meanwhile.
        with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
            return self._function(*self._inputs)
