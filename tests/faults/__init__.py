"""Real processes under real faults. `python dev.py faults` is the long run."""
