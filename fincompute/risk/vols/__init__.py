"""How implied vols move: as past surfaces did, as a vol index did, or by a rule from prices alone."""
