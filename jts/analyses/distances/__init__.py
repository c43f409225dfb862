"""How far apart two samples are, with a confidence interval."""
