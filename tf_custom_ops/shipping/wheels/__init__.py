"""Shipping ops in wheels, with setuptools."""
