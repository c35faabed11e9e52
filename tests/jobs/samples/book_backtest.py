from tests.jobs.samples.book import ACCEPTED, BASE, FILES

__all__ = ["ACCEPTED", "BASE", "FILES"]
