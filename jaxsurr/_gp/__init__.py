"""What the kriging models share: scale the runs, estimate a covariance, and predict."""
