"""Low precision: bfloat16, and int8 with its calibration."""
