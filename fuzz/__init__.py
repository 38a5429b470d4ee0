"""Random testing that runs for longer than the test suite does."""
