"""Questions about the IR, which change nothing."""
