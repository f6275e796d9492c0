"""From a PyMC model to draws of the hyperparameters. Start with posterior.py."""
