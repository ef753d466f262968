"""Galleries, score normalisation, calibration and fusion."""
