"""Gaussian-process classification by Laplace's approximation (Rasmussen and Williams, 2006)."""

from jaxsurr.classification.model import Classifier, fit, latent, predict, predict_proba

__all__ = ["fit", "predict_proba", "predict", "latent", "Classifier"]
