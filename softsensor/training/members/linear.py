"""A linear member on each window by itself, with the scales of all tags found by ARD."""

import numpy as np

from softsensor.model.member import Member
from softsensor.training.evidence import Hyperprior, Space
from softsensor.training.lags import window_groups
from softsensor.training.members.kind import FAVOUR, Fitting, strongest

TERMS, EFFORT = 64, 2.0
HYPERPRIOR = Hyperprior(linear=(2.0, 1.0, 2.0), distance=None)


class Linear:
    name = "linear"

    def fit(self, fitting: Fitting) -> Member:
        group, sharp = window_groups(fitting.windows)
        x = fitting.recent.x
        sizes = x.std(axis=0) + 1e-3
        space = Space(fitting.windows.tag, group, FAVOUR * sharp, HYPERPRIOR)
        scales = space.scales(
            fitting.tune(self.name, fitting.posed(space, x / sizes, EFFORT), None)
        )
        kept = strongest(scales.linear, TERMS)
        prior, mixing = fitting.prior(scales, kept, 0), np.diag(1 / sizes[kept])
        return Member(self.name, kept, None, fitting.transform, prior, mixing)
