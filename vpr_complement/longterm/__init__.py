"""The long-term benchmark of Alijani et al.: how recall falls as a map ages."""
