"""Which of two generative models is closer to the data, and whether one copies it."""
