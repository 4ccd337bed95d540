"""The benchmark's own networks, with seeded random weights."""

import copy
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import nn

import families
import standard
from samples import sample_input

NETWORKS = standard.NETWORKS | families.NETWORKS


@torch.no_grad()
def build(name: str) -> nn.Module:
    """The network in inference mode, with the statistics of a batch of noise, as if trained."""
    torch.manual_seed(0)
    network = NETWORKS[name]()
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.weight.uniform_(0.25, 0.75)
            module.bias.normal_(0.25, 0.25)
            module.momentum = 1.0
    network(torch.from_numpy(sample_input(name, 4, seed=1)))
    return network.eval()


def fold_batch_norms(network: nn.Module) -> nn.Module:
    """A copy in which each batch norm is part of the convolution before it."""
    network = copy.deepcopy(network)
    for parent in list(network.modules()):
        for (name, before), (norm_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(norm, nn.BatchNorm2d):
                setattr(parent, name, nn.utils.fuse_conv_bn_eval(before, norm))
                setattr(parent, norm_name, nn.Identity())
    return network


def restore(name: str, state: Path) -> nn.Module:
    """The network with the weights in an .npz file."""
    with torch.device("meta"):
        network = NETWORKS[name]()
    weights = {key: torch.from_numpy(array) for key, array in np.load(state).items()}
    network.load_state_dict(weights, assign=True)
    return network
