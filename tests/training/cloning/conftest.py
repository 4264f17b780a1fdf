from tests.training.toy_envs import use_one_thread  # noqa: F401
