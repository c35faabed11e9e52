"""Early exercise by Longstaff and Schwartz (2001): a rule learnt on one set of paths, and used on another."""
