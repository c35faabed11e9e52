"""The manual as a site. `make docs` runs this package, and Sphinx reads its conf.py."""
