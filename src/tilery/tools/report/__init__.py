"""Shows what a program compiles to: in the terminal, or as a web page."""
