"""An autocallable along a tile of paths.

Each outcome is a weight, and a note's state is linear in the weights. So the same rules serve when they are
0 or 1, when they are smoothed, and when knocking in is the chance that a bridge meets the barrier.
"""

from typing import NamedTuple

from fincompute.device.jit import Array, formula, on_gpu, routine
from fincompute.device.precision import Real, exp
from fincompute.device.team import lanes, unsigned
from fincompute.montecarlo.columns import TILE
from fincompute.montecarlo.payoffs import smooth_step
from fincompute.montecarlo.scratch import fill
from fincompute.montecarlo.watched import WatchedPaths, growth_to_expiry


class NoteTerms(NamedTuple):
    """What starts its `WatchedPaths.terms`. The fields of an `Observed` for each date follow."""

    memory: Real
    """1 or 0."""
    owed: Real
    log_strike: Real


class Observed(NamedTuple):
    """An observation, with its levels as log returns."""

    date: int
    call_level: Real
    coupon_barrier: Real
    coupon: Real
    sharpness: Real


FIRST_OBSERVATION = len(NoteTerms._fields)
OBSERVATION_WIDTH = len(Observed._fields)


class Note(NamedTuple):
    """In shares of the notional."""

    alive: Real
    owed: Real
    """The coupons that it has missed, and still may pay."""
    paid: Real


class Outcome(NamedTuple):
    called: Real
    earned: Real
    """Whether the coupon is."""
    either: Real


@formula
def after_observation(note: Note, outcome: Outcome, coupon: Real, memory: Real, growth: Real) -> Note:
    """What is paid counts `growth` times."""
    due = note.owed + coupon * note.alive
    repaid = outcome.called * note.alive
    paid = note.paid + growth * (repaid + outcome.earned * due)
    return Note(note.alive - repaid, memory * (due - outcome.either * due), paid)


@formula
def redemption(share_of_strike: Real, knocked_in: Real) -> Real:
    real = type(share_of_strike)
    return real(1) - knocked_in * max(real(1) - share_of_strike, real(0))


@formula
def observed_at(paths: WatchedPaths, place: int) -> Observed:
    fields = paths.terms[place:]
    sharpness = fields[4] if paths.smooth else type(paths.spot)(0)
    date = unsigned(int(fields[0]))
    return Observed(date, fields[1] - paths.log_bump, fields[2] - paths.log_bump, fields[3], sharpness)


@formula
def observe_path(note: Note, paths: WatchedPaths, observed: Observed, growth: Real, path: int) -> Note:
    one = type(growth)(1)
    log_return = paths.log_returns[observed.date, path]
    called = one - smooth_step(observed.call_level - log_return, observed.sharpness)
    earned = one - smooth_step(observed.coupon_barrier - log_return, observed.sharpness)
    outcome = Outcome(called, earned, earned if observed.coupon_barrier <= observed.call_level else called)
    return after_observation(note, outcome, observed.coupon, paths.terms[0], growth)


@formula
def follow_in_registers(paths: WatchedPaths, alive: Array, _owed: Array, paid: Array) -> None:
    real = type(paths.spot)
    for path in lanes(TILE):
        note = Note(real(1), paths.terms[1], real(0))
        for place in range(FIRST_OBSERVATION, len(paths.terms), OBSERVATION_WIDTH):
            observed = observed_at(paths, place)
            note = observe_path(note, paths, observed, growth_to_expiry(paths, observed.date), path)
        alive[path] = note.alive
        paid[path] = note.paid


@formula
def observe_rows(
    paths: WatchedPaths, observed: Observed, growth: Real, alive: Array, owed: Array, paid: Array
) -> None:
    for path in lanes(TILE):
        note = Note(alive[path], owed[path], paid[path])
        alive[path], owed[path], paid[path] = observe_path(note, paths, observed, growth, path)


@on_gpu(follow_in_registers)
@formula
def follow(paths: WatchedPaths, alive: Array, owed: Array, paid: Array) -> None:
    """Through every observation."""
    fill(alive, 1.0)
    fill(owed, paths.terms[1])
    fill(paid, 0.0)
    for place in range(FIRST_OBSERVATION, len(paths.terms), OBSERVATION_WIDTH):
        observed = observed_at(paths, place)
        growth = growth_to_expiry(paths, observed.date)
        if observed.sharpness > 0:
            observe_rows(paths, observed, growth, alive, owed, paid)
        else:  # given a constant, the compiler leaves the smoothing out of the loop
            date, call_level, coupon_barrier, coupon, _ = observed
            abrupt = Observed(date, call_level, coupon_barrier, coupon, type(growth)(0))
            observe_rows(paths, abrupt, growth, alive, owed, paid)


@routine
def value_note(paths: WatchedPaths, survival: Array, spare: Array, out: Array) -> None:
    """Set `out` to all that it pays, as of expiry. `survival` is the chance that it has not knocked in."""
    alive = spare[0]
    follow(paths, alive, spare[1], out)
    log_strike = paths.terms[2] - paths.log_bump
    final = paths.log_returns[paths.expiry]
    for path in lanes(TILE):
        knocked_in = out.dtype.type(1) - survival[path]
        out[path] += alive[path] * redemption(exp(final[path] - log_strike), knocked_in)
