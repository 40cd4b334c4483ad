"""Fitting a model. Only this folder imports TensorFlow."""
