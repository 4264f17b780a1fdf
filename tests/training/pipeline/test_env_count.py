import pytest

from training.pipeline.context import compute_default_env_count


@pytest.mark.parametrize(
    ("worker_count", "staged_count", "ppo_count"),
    [(1, 16, 16), (2, 16, 16), (8, 64, 64), (12, 64, 96), (16, 64, 128), (64, 256, 512)],
)
def test_the_staged_method_limits_its_default_env_count(worker_count, staged_count, ppo_count):
    assert compute_default_env_count(worker_count, is_staged=True) == staged_count
    assert compute_default_env_count(worker_count, is_staged=False) == ppo_count
