"""Option quotes made from known vols, rates and dividends, and the vols that a chain implies."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

import fincompute as fc

ZONE = "America/New_York"
STAMP = "2024-03-13 15:45"
EXPIRIES = ("2024-03-28", "2024-05-31", "2024-09-30", "2025-03-31")
RATE, DIVIDEND = 0.05, 0.015


def smile(strike, spot):
    moneyness = np.log(strike / spot)
    return 0.22 - 0.12 * moneyness + 0.1 * moneyness**2


def black(forward, strike, total_vol, is_call):
    sign = np.where(is_call, 1, -1)
    d1 = np.log(forward / strike) / total_vol + total_vol / 2
    return sign * (forward * ndtr(sign * d1) - strike * ndtr(sign * (d1 - total_vol)))


def years(start, end):
    return (pd.Timestamp(end, tz=ZONE) - pd.Timestamp(start, tz=ZONE)).total_seconds() / (365 * 86400)


def quotes(
    stamp=STAMP, expiries=EXPIRIES, *, symbol="SPX", spot=5000.0, rate=RATE, dividend=DIVIDEND, tick=0.05,
    settles="16:00", strikes=None,
):  # fmt: skip
    """European quotes, rounded outwards to the tick, with New York stamps and bare expiry dates."""
    strikes = np.round(spot * np.linspace(0.7, 1.3, 61)) if strikes is None else strikes
    frame = pd.MultiIndex.from_product(
        [expiries, strikes, ["C", "P"]], names=["expiration", "strike", "type"]
    ).to_frame(index=False)
    tau = frame.expiration.map({day: years(stamp, f"{day} {settles}") for day in expiries}).to_numpy(float)
    forward, total_vol = spot * np.exp((rate - dividend) * tau), smile(frame.strike, spot) * np.sqrt(tau)
    price = np.exp(-rate * tau) * black(forward, frame.strike, total_vol, frame.type == "C")
    return with_spreads(frame.assign(symbol=symbol, timestamp=stamp, spot=spot), price, tick)


def with_spreads(frame, price, tick):
    bid, ask = np.floor(0.999 * price / tick) * tick, np.ceil(1.001 * price / tick) * tick
    return frame.assign(bid=bid.clip(0).round(6), ask=ask.round(6))


def vols(chain):
    return fc.implied_vol(
        chain.mid / chain.discount,
        spot=chain.forward,
        strike=chain.strike,
        tau=chain.tau,
        kind=np.where(chain.is_call, "call", "put"),
    )


def one(source, **options):
    (chain,) = fc.read_chains(source, **options)
    return chain
