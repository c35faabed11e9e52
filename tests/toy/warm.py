import numpy as np

from fincompute.market.ordering import stable_order

WARM_UPS = {"sorting": lambda device: stable_order(np.array([2, 1])), "dividing": lambda device: 1 / 0}
