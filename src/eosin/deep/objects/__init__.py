"""Segmenters and detectors that train a network."""
