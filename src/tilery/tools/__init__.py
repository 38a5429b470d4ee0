"""What the commands `check`, `tune`, `explain` and `build` do."""
