from tests.jobs.samples import var

FILES = var.FILES
BASE = var.BASE | {"prices": "book.csv"}
ACCEPTED = var.ACCEPTED
