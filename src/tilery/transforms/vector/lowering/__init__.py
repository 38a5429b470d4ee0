"""Sets of patterns that spell out vector ops of high rank with simpler ones."""
