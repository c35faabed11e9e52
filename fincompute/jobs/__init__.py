"""A folder for each workload, and what they share. docs/extending.md says how to add one."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
