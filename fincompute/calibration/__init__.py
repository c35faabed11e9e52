"""Fit models to option chains."""

from fincompute.calibration.fitted import Fitted, fitted_model
from fincompute.calibration.fitting import calibrate
from fincompute.calibration.loss import objective

__all__ = ["Fitted", "calibrate", "fitted_model", "objective"]
