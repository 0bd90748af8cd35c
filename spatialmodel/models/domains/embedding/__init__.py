"""From the profiles to the values that the mixture sees."""
