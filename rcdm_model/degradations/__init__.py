"""Simulators that make training pairs from clean photos: `srgb` for developed images, and `raw` for sensor data.

`ranges` names their parameters, and docs/simulator.md describes them.
"""
