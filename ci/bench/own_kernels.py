"""The `own_kernels` suite: what mxdnn's own kernels gain over `options(own_kernels=False)`."""

from argparse import Namespace
from functools import partial

import contest
import runtimes


def run(options: Namespace) -> list[dict]:
    loaders = {"default": runtimes.load_mxdnn, "own_kernels=False": runtimes.load_mxdnn_on_onednn}
    sides = {side: contest.Entry("mxdnn", load, options.threads) for side, load in loaders.items()}
    measure = partial(contest.race_settings, sides=sides, rounds=options.rounds)
    return contest.by_group(options, "Own kernels", "oneDNN's", measure)
