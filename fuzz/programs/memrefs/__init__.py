"""Programs on memory that may overlap or be misused, compared with the interpreter."""
