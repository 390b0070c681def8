"""Training on generated cattle, every batch with cows never seen before."""
