from tests.jobs.samples import var

FILES = var.FILES
BASE = var.BASE
ACCEPTED = var.ACCEPTED | {"worst_days": {"prices": "book.csv", "worst_days": 3}}
