"""Rewrites that leave a program simpler, or in the form that later steps look for."""
