"""Short episodes from archived states, rewarded by graph distance. Workers import it, so it has no torch."""
