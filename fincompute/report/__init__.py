"""Results as plots, one HTML page, and CSV or Parquet tables."""

import lazy_loader

# Loaded on first use, so that an export does not load matplotlib.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
