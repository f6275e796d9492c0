"""Whether an interval can be trusted. Start with diagnostics.py."""
