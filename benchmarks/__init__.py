"""Speed measurements. Each reports ratios from one run."""
