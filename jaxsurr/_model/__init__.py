"""What all the models share: their protocols, their data and status, and prediction."""
