"""Maps finer than the spots: learns how a slide's image relates to its results, and draws them."""
