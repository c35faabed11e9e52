"""Black's formula over arrays of quotes, in the units of `fourier.black`."""

import numpy as np

from fincompute.device.jit import cpu_kernel
from fincompute.fourier.black import black_time_value, implied_total_vol
from fincompute.market.quotes import Floats


@cpu_kernel
def total_vols(log_moneyness: Floats, time_value: Floats) -> Floats:
    vols = np.empty(len(time_value))
    for quote in range(len(vols)):
        vols[quote] = implied_total_vol(log_moneyness[quote], time_value[quote])
    return vols


@cpu_kernel
def time_values(log_moneyness: Floats, total_vol: Floats) -> Floats:
    values = np.empty(len(total_vol))
    for quote in range(len(values)):
        values[quote] = black_time_value(log_moneyness[quote], total_vol[quote])
    return values
