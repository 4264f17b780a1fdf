import copy

import torch

from training.algorithms.optimizer import Optimizer
from training.models.network import Network


def test_updates_and_stored_state_match_those_of_the_adam_class():
    torch.manual_seed(0)
    network = Network()
    network.layer, network.unused = torch.nn.Linear(3, 2), torch.nn.Linear(1, 1)
    reference = copy.deepcopy(network)
    adam = torch.optim.Adam(reference.parameters(), lr=0.1, eps=1e-6, fused=True)
    for inputs in torch.randn(4, 3):
        optimizer = Optimizer(network, 0.1, max_grad_norm=1e9)
        optimizer.load_state_dict(adam.state_dict())
        optimizer.step(network.layer(inputs).square().sum())
        adam.zero_grad()
        reference.layer(inputs).square().sum().backward()
        adam.step()
    torch.testing.assert_close(network.state_dict(), reference.state_dict(), rtol=0, atol=0)
    torch.testing.assert_close(optimizer.state_dict()["state"], adam.state_dict()["state"], rtol=0, atol=0)
