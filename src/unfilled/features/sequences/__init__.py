"""Events as the sequence networks take them: in bins, as tokens or timelines, or as points."""
