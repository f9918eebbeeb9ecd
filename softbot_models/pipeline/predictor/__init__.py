"""What backbone_predictor decides."""
