"""Carrying op libraries to other machines, in saved models and wheels."""
