"""Today's book under chosen moves of the market, which come at once and have no probability."""
