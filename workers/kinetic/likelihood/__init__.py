"""The likelihood estimators: one Kalman filter, with three patterns of observation."""
