"""Vendor files to clean option chains."""

from fincompute.market.chain import Chain

__all__ = ["Chain"]
