"""From a GP on a log density to the distribution of log Z. Start with fit.py."""
