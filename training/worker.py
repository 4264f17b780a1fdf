"""The entry point of a local rollout worker. It imports no torch."""

from training.curriculum.env import create_task_factory
from training.sampling.worker import serve_requests

if __name__ == "__main__":
    serve_requests(create_task_factory())
