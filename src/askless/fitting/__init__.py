"""From training rows to a model: fit policies, race them, calibrate their spending."""
